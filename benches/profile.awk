# Adds up an ftrace log: for each thread, its time in each system call, in its own code, and
# runnable but waiting for a CPU.

function field(name) {
  match($0, " " name "=[^ ]+")
  return substr($0, RSTART + length(name) + 2, RLENGTH - length(name) - 2)
}

# Ends the thread's present span. One that is asleep has none.
function turn(thread, next_state, kind) {
  if (!(thread in names)) return
  if (state[thread] != "") {
    kind = names[thread] " " (state[thread] == "queued" ? "(queued)" : call[thread] ? call[thread] : "(own-code)")
    spent[kind] += now - since[thread]
    spans[kind]++
  }
  state[thread] = next_state
  since[thread] = now
}

$1 == "thread" { names[$2] = $3 }

match($0, /-[0-9]+ +\[[0-9]+\] +[0-9.]+: [a-z_0-9]+/) {
  split(substr($0, RSTART + 1, RLENGTH - 1), part, /:? +/)
  thread = part[1]; now = part[3]; event = part[4]
  if (event == "sched_wakeup") {
    if (state[field("pid")] == "") turn(field("pid"), "queued")
  } else if (event == "sched_switch") {
    turn(field("prev_pid"), field("prev_state") ~ /^R/ ? "queued" : "")
    turn(field("next_pid"), "running")
  } else {
    turn(thread, "running")
    call[thread] = / -> / ? "" : substr(event, 5)
  }
}

END {
  for (kind in spent) {
    split(kind, part, " ")
    printf "%-16s %8.3f ms/s  %-16s %8.1f spans/s\n", part[1], spent[kind] * 1000 / seconds, part[2], spans[kind] / seconds
  }
}
