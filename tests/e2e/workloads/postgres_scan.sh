# shellcheck shell=sh
# Scans a table of 390 MiB twice. With one row a page it is quick to make.

sql "create unlogged table wide with (fillfactor = 10) as select repeat('x', 900) as text from generate_series(1, 50000)"
[ "$(sql "select pg_relation_size('wide') >> 20")" -ge 390 ]
ready
for _ in 1 2; do
  [ "$(sql 'select count(text) from wide')" = 50000 ]
done
finish
