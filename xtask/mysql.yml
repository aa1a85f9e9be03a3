# The MySQL test server, whose libraries do not go with those of environment.yml.
channels: [conda-forge]
dependencies:
  - mysql-server=8.4
  - mysql-client=8.4
