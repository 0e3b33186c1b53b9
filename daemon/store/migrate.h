/* Brings a database to this program's schema. */
#pragma once

#include "daemon/store/database.h"

/* Refuses a database of another program, or of a newer version. Only reads. */
bool migrate_check(struct database *db, struct error *err);

/* Starts with migrate_check. */
bool migrate(struct database *db, struct error *err);
