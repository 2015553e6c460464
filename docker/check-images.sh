#!/usr/bin/env bash
# Build the images with buildah, and train in the learner's against the simulators', on loopback.
# It needs root, buildah, debootstrap, micromamba and procps, but no engine or image registry.
# BASE_ROOT may name a folder that debootstrap has already filled, to save that step.
set -euo pipefail
cd "$(dirname "$0")/.."

work=$(mktemp -d)
trap 'jobs -pr | xargs -r kill; wait; rm -rf --one-file-system "$work"' EXIT
chmod 755 "$work"
export BUILDAH_ISOLATION=chroot BUILDAH_FORMAT=docker
buildah=(buildah --root "$work/images" --runroot "$work/state" --storage-driver vfs)

fail() { echo "FAILED: $*" >&2; exit 1; }
quietly() { "$@" >"$work/last.log" 2>&1 || { tail -40 "$work/last.log"; fail "$*"; }; }
setting() { "${buildah[@]}" inspect --type image --format "{{$2}}" "$1"; }

# buildah has no --read-only. Each run gets a fresh /tmp, and the end shows nothing else changed.
run=("${buildah[@]}" run --mount "type=tmpfs,destination=/tmp,tmpfs-mode=1777")

# make_base NAME PACKAGE...: Debian, with conda-forge's packages in /usr/local. Its own are too old.
make_base() {
    local root=${BASE_ROOT:-$work/root} trusted=/etc/ssl/certs/ca-certificates.crt base
    [ -d "$root" ] || quietly debootstrap --variant=minbase bookworm "$root"
    quietly micromamba create --yes --prefix "$work/$1" --relocate-prefix /usr/local --always-copy \
        --channel conda-forge "${@:2}"
    base=$("${buildah[@]}" from scratch)
    "${buildah[@]}" copy --quiet "$base" "$root" /
    "${buildah[@]}" copy --quiet "$base" "$work/$1" /usr/local
    "${buildah[@]}" config --env PATH=/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin "$base"
    # So that pip and npm trust in the build what they trust on this machine.
    "${buildah[@]}" copy --quiet "$base" $trusted $trusted
    "${buildah[@]}" config --env PIP_CERT=$trusted --env NODE_EXTRA_CA_CERTS=$trusted "$base"
    quietly "${buildah[@]}" commit --rm "$base" "localhost/$1"
}

# build IMAGE BASE, and make a container of the same name.
build() {
    quietly "${buildah[@]}" build --pull-never --build-arg "BASE=localhost/$2" \
        --file "docker/$1.Dockerfile" --tag "shail-$1" .
    quietly "${buildah[@]}" from --pull-never --name "$1" "shail-$1"
    [ "$(setting "shail-$1" .Docker.Config.User)" = 10001:10001 ] || fail "$1 runs as root"
    echo "Built $1: $(du -sm "$("${buildah[@]}" mount "$1")/opt" | cut -f1) MB over its base"
}

# start NAME PATTERN ARGUMENT...: run in the background until NAME.log shows the pattern.
declare -A started
start() {
    # The shell has its background jobs ignore SIGINT, which an engine would not.
    env --default-signal=INT "${run[@]}" "${@:3}" >"$work/$1.log" 2>&1 &
    started[$1]=$!
    for _ in $(seq 600); do
        ! grep -qs "$2" "$work/$1.log" || return 0
        kill -0 "${started[$1]}" || break
        sleep 0.5
    done
    cat "$work/$1.log"
    fail "$1 did not start"
}

address_of() { grep -Eom1 '127\.0\.0\.[0-9]+:[0-9]+' "$work/$1.log"; }

# stop NAME SIGNAL STATUS: as an engine does, signal the process inside, and not buildah.
stop() {
    local process=${started[$1]} child status=0
    while child=$(pgrep --oldest --parent "$process"); do process=$child; done
    kill -s "$2" "$process"
    timeout 60 tail --pid "$process" -f /dev/null || fail "$1 did not stop on $2"
    wait "${started[$1]}" || status=$?
    [ $status = "$3" ] || { cat "$work/$1.log"; fail "$1 exited with $status on $2"; }
}

# train_as_composed ADDRESS ENV: as compose.yaml does, for a user whose id is 4321.
train_as_composed() {
    "${run[@]}" --user 0:0 --env "SHAIL_SIMULATOR=$1" \
        --no-hosts --volume "$work/hosts:/etc/hosts:ro" \
        --volume "$work/owner:/owner:ro" --volume "$work/runs:/work/runs" learner \
        setpriv --no-new-privs --bounding-set -all,+chown,+setgid,+setuid as-owner.sh train "$2"
    [ -z "$(find "$work/runs" ! -uid 4321)" ] || fail "the user does not own the run"
}

check_replicas() {
    local serve=(--env NUMBA_DEBUG_CACHE=1 simulator entrypoint.sh serve --verbose) port
    start first ^Serving "${serve[@]}" --port 0
    port=$(address_of first | cut -d: -f2)
    start second ^Serving "${serve[@]}" --host 127.0.0.2 --port "$port"
    "${run[@]}" simulator healthcheck.py "127.0.0.1:$port"
    "${run[@]}" --env "SHAIL_SIMULATOR=127.0.0.1:$port" learner healthcheck.py
    train_as_composed "replicas.test:$port" driving
    for replica in first second; do
        stop $replica SIGTERM 0
        grep -q "Rollout from" "$work/$replica.log" || fail "the $replica replica got no work"
        grep -q "data loaded" "$work/$replica.log" || fail "no compiled kernel was loaded"
        ! grep "data saved" "$work/$replica.log" || fail "kernels were compiled after the build"
    done
    ! "${run[@]}" simulator healthcheck.py "127.0.0.1:$port" 2>/dev/null || fail "still healthy"
    "${run[@]}" --user 4321:4321 --volume "$work/runs:/work/runs" learner \
        entrypoint.sh view runs/driving-1 --save runs/driving.png
    [ -s "$work/runs/driving.png" ] || fail "the run does not open"
}

check_learner_alone() {
    install -d -o 10001 "$work/alone"
    quietly "${run[@]}" --volume "$work/alone:/work/runs" learner entrypoint.sh train driving
    cmp "$work"/{runs,alone}/driving-1/policy.json || fail "replicas changed the policy"
}

check_compiled_networks() {
    quietly "${run[@]}" --env JAX_LOG_COMPILES=1 learner entrypoint.sh train cartpole \
        --method il --policy network -o /tmp/run
    grep -q "cache hit for 'jit__descend'" "$work/last.log" || fail "no compiled network was loaded"
}

check_simulator_with_nowhere_to_write() {
    "${run[@]}" simulator python -c 'from importlib.util import find_spec as has
assert has("numba") and not any(map(has, ["jax", "pygame", "sklearn"]))'
    start bare ^Serving --env HOME=/nowhere --env NUMBA_CACHE_DIR=/nowhere simulator \
        entrypoint.sh serve cartpole --port 0
    start stopped ^judging --volume "$work/alone:/work/runs" learner entrypoint.sh train cartpole \
        --simulator "$(address_of bare)" --method il --eval-episodes 10000000 --features poly2
    stop stopped "$(setting shail-learner .Docker.Config.StopSignal)" 130
    [ -s "$work/alone/cartpole-1/policy.json" ] || fail "a stopped learner saved nothing"
    stop bare SIGTERM 0
}

check_node() {
    start node 127.0.0.1: node node server.js --host 127.0.0.1 --port 0
    train_as_composed "$(address_of node)" greenhouse
    stop node SIGTERM 0
}

make_base python "python=$(cat .python-version)"
make_base node nodejs=26
build simulator python
build learner python
build node node

install -o 4321 -g 4321 /dev/null "$work/owner"
printf '127.0.0.%s replicas.test\n' 1 2 >"$work/hosts"
mkdir "$work/runs"
check_replicas
check_learner_alone
check_compiled_networks
check_simulator_with_nowhere_to_write
check_node
for container in simulator learner node; do
    written=$(find "$("${buildah[@]}" mount $container)" -type f -size +0 -newer "$work/owner")
    [ -z "$written" ] || fail "$container wrote to its root: $written"
done
echo "The images build and run."
