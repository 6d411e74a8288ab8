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

# With its default settings but for the memory, which its manual says to raise. It refuses to run as root.
start_postgres() {
  local folder
  as_user=()
  for folder in /usr/lib/postgresql/*/bin; do PATH="$PATH:$folder"; done
  mkdir postgres
  if ((EUID == 0)); then
    as_user=(setpriv --reuid 65534 --regid 65534 --clear-groups)
    chmod 755 . && chown 65534 postgres
  fi
  "${as_user[@]}" initdb --no-locale -U load -A trust postgres >>log
  restart_postgres "$1"
}

# After a kill, it starts only once its old workers have gone.
restart_postgres() {
  while [[ $(find /proc/[0-9]*/cwd -maxdepth 0 -lname "$PWD/postgres" 2>/dev/null) ]] && ((++looks % 200)); do sleep 0.05; done
  start "$1" "${as_user[@]}" postgres -D postgres -p $((port - 2)) -k "" -h 127.0.0.1 --shared_buffers=2GB --max_wal_size=8GB
  postgres_pid=$! postgres=postgres://load@127.0.0.1:$((port - 2))/postgres
  wait_for pg_isready -d "$postgres"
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

# end PID: as a crash would.
end() {
  kill -9 "$1"
  wait "$1" 2>/dev/null || true
}

# memory_kb PID: what it holds of its own, without the files that it maps.
memory_kb() {
  awk '/RssAnon/ { print $2 }' "/proc/$1/status"
}

# rank_reads SEASON PLAYERS LUA SECONDS: random players' ranks, from wrk. Fails if one is refused.
rank_reads() {
  echo "request = function() return wrk.format(nil, '/${1#http://*/}/players/load-' .. math.random(0, $2 - 1) .. '/rank') end $3" >ranks.lua
  wrk -t1 -c64 -d"$4s" --latency -s ranks.lua "$1" | tee ranks | grep -E 'Requests/sec|99%|Non-2xx'
  ! grep -q Non-2xx ranks
}

# cpu_ms PID: user and kernel time so far.
cpu_ms() {
  awk '{ total += $1 } END { printf "%d", total / 1e6 }' /proc/"$1"/task/*/schedstat
}

# start_fleet GATEWAYS CORES TICK: Redis, two publishers and that many gateways of the board g1/m03, on the key lb:key.
# Leaves the gateways' ids in `gateways` and their streams in `urls`.
start_fleet() {
  start_redis "$2"
  for _ in 1 2; do start "$2" grandstand serve --roles publisher --redis "$redis" --zset g1/m03=lb:key --tick "$3"; done
  gateways=() urls=()
  for ((number = 1; number <= $1; number++)); do
    start "$2" nice -n "${GATEWAY_NICE:-0}" grandstand serve --roles gateway --redis "$redis" --listen "127.0.0.1:$((port + number))"
    gateways+=($!)
    urls+=("ws://127.0.0.1:$((port + number))/v2/boards/g1/m03/current")
  done
  for ((number = 1; number <= $1; number++)); do
    wait_for curl -f "http://127.0.0.1:$((port + number))/v2/games/g1/modes/m03/seasons/current/top"
  done
}

# The kernel keeps for each process at most its hard limit on open files, and a gateway keeps some of those back.
viewers_per_gateway=$(($(ulimit -Hn) * 90 / 100))
