# Non-root, on a read-only cgroup mount.
defaults:
  brake: false
