#include "daemon/secret_file.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

static bool is_open_to_all(const char *path, mode_t access)
{
    char real[PATH_MAX];
    struct stat status;

    if (!path || !realpath(path, real) || stat(real, &status) != 0 || !S_ISREG(status.st_mode) ||
        !(status.st_mode & access))
        return false;
    for (char *slash; (slash = strrchr(real, '/')) > real;) {
        *slash = '\0';
        if (stat(real, &status) == 0 && !(status.st_mode & S_IXOTH))
            return false;
    }
    return true;
}

bool secret_file_is_readable_by_all(const char *path)
{
    return is_open_to_all(path, S_IROTH);
}

bool secret_file_refuse_writable(const char *path, struct error *err)
{
    return !is_open_to_all(path, S_IWOTH) ||
           error_set(err, ERROR_INVALID,
                     "every user of this machine can change %s; check it, and `chmod o=` it", path);
}

bool secret_file_refuse_readable(const char *path, struct error *err)
{
    return !secret_file_is_readable_by_all(path) ||
           error_set(err, ERROR_INVALID,
                     "every user of this machine can read the secret in %s; give the file to the "
                     "daemon's user or group, and `chmod o=` it",
                     path);
}
