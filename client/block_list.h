/* BHive's "hex,frequency" lines, as people and spreadsheets save them. */
#pragma once

#include "client/batch_file.h"

/* Adds a job for each row of text, which it cuts up. Bad hex is left for the daemon, where such a
 * job fails alone; a row that could be misread is refused, with the reason. */
enum status block_list_parse(const char *path, char *text, struct batch_file *out);
