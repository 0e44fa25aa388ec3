# Runs the manual's own commands on a sandbox.
# shellcheck shell=bash disable=SC2016
DOCS=$(realpath "$(dirname "$0")/../../docs")

# Fakes of what the sandbox lacks: systemd, and a controller's and a node's own /etc.
readonly SYSTEMD='systemctl() {
  local unit=${*: -1}
  case $* in
    daemon-reload) ;;
    "enable --now "*) setsid -f $(sed -n "s/^ExecStart=//p" "$UNITS/$unit.service") </dev/null &>>"$ETC/../log/$HOSTNAME.$unit" ;;
    "restart bbd") kill "$(pgrep --ns $$ --nslist pid -fx bbd)" ;;
    "restart bbd-coordinator") kill "$(pgrep --ns $$ --nslist pid -fx "bbd --coordinator")" ;;
    "restart "*)
      local pid=$(<"/run/$unit.pid")
      kill "$pid"
      while kill -0 "$pid" 2>/dev/null; do sleep 0.1; done
      "$unit" ;;
    *) return 1 ;;
  esac
}'

# restart_unit UNIT [--node NAME]
restart_unit() { expect in_sandbox --root "${@:2}" -- bash -ec "$SYSTEMD"$'\n''systemctl restart "$0"' "$1"; }

# follow NUMBER [bb-sandbox exec's options]: runs the installation page's commands of that step.
follow() { run_commands installation.md "## $1." . "${@:2}"; }
# follow_procedure HEADING BLOCK [bb-sandbox exec's options]: the same for one of its blocks.
follow_procedure() { run_commands administrators.md "### $1" "$2" --root "${@:3}"; }

# follow_opening PAGE [VARIABLE=VALUE...]: runs its first script as a user. Leaves the output in $SAID.
follow_opening() {
  local script
  script=$(awk '/^```/ {if (inside) exit; inside = $0 == "```bash"; next} inside' "$DOCS/$1")
  expect test -n "$script"
  hand_over
  expect_exit 0 as_user env "${@:2}" bash -ec "$script"
  eventually queue_is_empty
}

run_commands() {
  local commands
  commands=$(awk -v heading="$2" -v block="$3" '/^###? / {wanted = index($0, heading) == 1; count = 0}
    /^```/ {count += inside = $0 == "```bash"; next} wanted && inside && count ~ block' "$DOCS/$1" |
    sed -E "s#/usr/local#$CISTERN_PREFIX#g; s#/etc/(slurm|cistern)#$SANDBOX/etc#g" |
    sed "s#/mnt/nvme/cistern#$SANDBOX/devices/%h/cistern#; /^install/s#%h#\$HOSTNAME#; s/=slurmctl\b/=ctl/; s/=1430511/=1000/")
  expect test -n "$commands"
  expect in_sandbox "${@:4}" -- env ETC="$SANDBOX/etc" UNITS="$CISTERN_PREFIX/lib/systemd/system" bash -ec "$SYSTEMD"$'\n'"$commands"
}
