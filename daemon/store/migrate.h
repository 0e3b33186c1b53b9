/* Brings a database to this program's schema. */
#pragma once

#include "daemon/store/database.h"

/* Leaves a database of another program, or of a newer version, untouched and fills err. */
bool migrate(struct database *db, struct error *err);
