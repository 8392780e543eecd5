# Larger data and more rounds: a few hours on a laptop.
label: full
parameters: {rounds: 7}
notebooks:
  00_environment: {rows: 1_000_000, seconds: 2}
  01_insert_strategies: {rows: 500_000, log_rows: 100_000, pool_mb: 32, budget: 900}
  02_server_tuning: {rows: 70_000, shrink: 3, seconds: 3, kills: 10, budget: 400}
  03_index_and_fk_timing: {rows: 900_000, budget: 300}
  04_blob_width: {rows: 400_000, megabytes: 50, seconds: 1, budget: 400}
  05_selectivity_and_sk_lookups: {rows: 150_000, clients: 16, seconds: 3, warm_seconds: 20}
  06_single_row_operations: {rows: 100_000, seconds: 3, budget: 300}
  07_write_concurrency: {tables: 8, table_rows: 40_000, clients: [1, 2, 4, 8, 16, 32, 64, 128, 256, 512, 1024, 2048], seconds: 10, soak_seconds: 1800}
  08_parallel_load_and_partitions: {rows: 400_000, seconds: 1, budget: 400}
  09_mass_update: {rows: 150_000, percents: [1, 3, 10, 30, 60, 100], budget: 900}
  10_create_table_rate: {tables: 300, many_tables: 5000, budget: 600}
  11_stored_function_in_where: {rows: 160_000, seconds: 1}
  12_your_own_sql: {seconds: 3, budget: 200}
  13_two_servers: {rows: 300_000, clients: 8, seconds: 3, budget: 400}
  14_your_workload: {seconds: 3, budget: 600}
  15_index_advice: {budget: 1200}
  16_import_plan: {rows: 5_000_000}
  17_alter_rehearsal: {rows: 20_000_000}
