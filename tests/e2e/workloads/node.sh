# shellcheck shell=sh
# Reports the size that Node gives its heap, as the container starts and again after the gate.

report() {
  heap=$(node -p 'v8.getHeapStatistics().heap_size_limit')
  say "heap $heap"
}

report
ready
report
finish
