/* The keys and JWTs of a NATS server in operator mode, made afresh. Any failure aborts. */
#pragma once

struct nats_accounts {
    char *server_config; /* an operator, its system account, and one account with JetStream */
    char *creds;         /* the file of a user who may use just what docs/fleet.md names */
    char *seed;          /* the secret in that file */
};

struct nats_accounts nats_accounts_create(void);
void nats_accounts_free(struct nats_accounts *accounts);
