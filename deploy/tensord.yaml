# The settings of tensord. Each flag of `tensord --help` is a key; config.md has the rest.
# Check a change with: tensord --config FILE --check-config

# As it stands, every user of this host is an admin, and no other host can connect.
listen:
  - 127.0.0.1:7411
  # Clients on a Unix socket can use shared memory.
  #- unix:/run/tensord/tensord.sock
http: 127.0.0.1:7412

models: /var/lib/tensord/models
state_dir: /var/lib/tensord/state
kernel_cache: /var/cache/tensord/kernels

#device: auto
#threads: 8
#memory: 16GiB
#log_format: json
#plugin: [/usr/local/lib/acme.so]

# An address that other hosts can reach needs both of these; see sharing.md. `tensorctl cert` makes
# the files, and `tensorctl token` prints a tenant's lines.
#tls: {cert: server.pem, key: server.key}
#tenants:
#  - name: vision
#    token_sha256: []
#    memory: {cpu: 8GiB, cuda: 8GiB}
