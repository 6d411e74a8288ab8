# Shared by the scenarios: Linux, two cores, redis-server on the PATH. All that they start ends with them.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/../.."
cargo build --release --quiet
PATH="$(realpath "${CARGO_TARGET_DIR:-target}")/release:$PATH"
cd "$(mktemp -d)"

started=()
trap 'exec 2>/dev/null; kill -9 "${started[@]}" || true; wait; rm -r "$PWD"' EXIT

# start CORES COMMAND...: runs it in the background, and leaves its id in $!.
start() {
  taskset -c "$@" >>log 2>&1 &
  started+=($!)
}

port=${FIRST_PORT:-17000}
redis="redis://127.0.0.1:$port"

start_redis() {
  start "$1" redis-server --port "$port" --bind 127.0.0.1 --save ""
  redis_pid=$!
  wait_for redis-cli -p "$port" ping
}

wait_for() {
  for _ in {1..200}; do
    "$@" >/dev/null 2>&1 && return
    sleep 0.05
  done
  cat log >&2
  echo "gave up waiting for: $*" >&2
  return 1
}

# cpu_ms PID: user and kernel time so far.
cpu_ms() {
  awk '{ total += $1 } END { printf "%d", total / 1e6 }' /proc/"$1"/task/*/schedstat
}
