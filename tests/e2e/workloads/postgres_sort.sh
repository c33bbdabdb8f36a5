# shellcheck shell=sh
# Sorts 190 MiB in memory.

ready
[ "$(sql 'select count(*) from (select repeat(md5(n::text), 125) from generate_series(1, 50000) n order by 1 offset 0)')" = 50000 ]
finish
