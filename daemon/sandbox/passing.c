#include "daemon/sandbox/passing.h"

#include <errno.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

bool passing_send(int socket, struct iovec *parts, size_t part_count, const int *descriptors,
                  size_t count)
{
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(PASSING_MOST_DESCRIPTORS * sizeof(int))] = {0};
    const size_t size = count * sizeof *descriptors;
    const struct msghdr message = {.msg_iov = parts,
                                   .msg_iovlen = part_count,
                                   .msg_control = control,
                                   .msg_controllen = CMSG_SPACE(size)};
    struct cmsghdr *const header = (struct cmsghdr *)control;

    *header = (struct cmsghdr){
        .cmsg_len = CMSG_LEN(size), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS};
    memcpy(CMSG_DATA(header), descriptors, size);
    return TEMP_FAILURE_RETRY(sendmsg(socket, &message, MSG_NOSIGNAL)) > 0;
}
