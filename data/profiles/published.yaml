# The sources' own sizes. The whole takes days and hundreds of gigabytes, so pick single notebooks, and give
# the buffer pool the room that the sources had (data/sources.csv) in a profile of your own.
label: published sizes
timeout: 2d # one trial can take many hours
parameters: {rounds: 3, budget: 0}
notebooks:
  00_environment: {rows: 5_000_000, seconds: 5}
  01_insert_strategies: {rows: 15_000_000, log_rows: 2_850_000, pool_mb: 1024}
  02_server_tuning: {rows: 5_000_000, shrink: 1, seconds: 60, kills: 10}
  03_index_and_fk_timing: {rows: 15_000_000}
  04_blob_width: {rows: 15_000_000, megabytes: 14_650, seconds: 10}
  05_selectivity_and_sk_lookups: {rows: 134_217_728, clients: 64, seconds: 60, warm_seconds: 1800}
  06_single_row_operations: {rows: 3_000_000, seconds: 30}
  07_write_concurrency: {tables: 8, table_rows: 1_000_000, clients: [1, 2, 4, 8, 16, 32, 64, 128, 256, 512, 1024, 2048, 2560], seconds: 300, distribution: skewed, soak_seconds: 1800}
  08_parallel_load_and_partitions: {rows: 10_000_000, seconds: 10} # its source's size is not known
  09_mass_update: {rows: 134_217_728, percents: [1, 10, 100], pool_mb: 1024}
  10_create_table_rate: {tables: 30_000, many_tables: 30_000}
  11_stored_function_in_where: {rows: 1_000_000, seconds: 5} # its source's size is not known
  12_your_own_sql: {} # it has no source
  13_two_servers: {} # nor has this
  14_your_workload: {} # nor this
  15_index_advice: {budget: 200} # nor this
  16_import_plan: {} # nor has this
  17_alter_rehearsal: {} # nor has this
