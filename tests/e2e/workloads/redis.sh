# shellcheck shell=sh
# Holds 75 MiB and overwrites it while a forked child saves it, so that each page is copied.

redis() { redis-cli -e -s /scratch/socket "$@"; }
fill() { redis eval "local v = ARGV[1]:rep(65000) for k = 1, 1200 do redis.call('setrange', k, 0, v) end" 0 "$1"; }

# The delay makes the save last as long as that of a large data set.
redis-server --port 0 --unixsocket /scratch/socket --dir /scratch --save '' --rdb-key-save-delay 10000 &
until redis ping; do sleep 1; done
fill a
ready
redis bgsave
fill b
until redis info persistence | grep -q rdb_bgsave_in_progress:0; do sleep 1; done
redis info persistence | grep -q rdb_last_bgsave_status:ok
[ -s /scratch/dump.rdb ]
[ "$(redis getrange 1200 0 0)" = b ]
finish
