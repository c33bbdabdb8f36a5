# shellcheck shell=sh
# Starts a server, for the script that follows.

PATH=/usr/lib/postgresql/17/bin:$PATH
sql() { psql -h /scratch -d template1 -XAtc "$1"; }

cp -r /cluster /scratch/cluster
chmod 700 /scratch/cluster
postgres -D /scratch/cluster -k /scratch -h '' -c shared_buffers=16MB -c work_mem=1GB \
  -c fsync=off -c autovacuum=off -c jit=off -c max_parallel_workers_per_gather=0 &
until sql 'select 1'; do sleep 1; done
