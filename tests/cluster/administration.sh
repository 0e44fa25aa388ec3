#!/bin/bash
# What an administrator does. Each test has a sandbox of its own.
# shellcheck source=tests/cluster/lib.sh disable=SC2016
source "$(dirname "$0")/lib.sh"
# shellcheck source=tests/cluster/manual.sh
source "$(dirname "$0")/manual.sh"

test_the_installation_page_gives_a_working_site() {
  new_site --setup none
  local node
  expect_exit 1 as_user bbctl doctor
  follow 2 --root
  sed -i "s|^# state_directory.*|state_directory = \"$SANDBOX/state/%h/cistern\"|; s|^# cgroup_root.*|cgroup_root = \"none\"|" "$SANDBOX/etc/bbd.toml"
  follow 3 --root
  for node in "${NODES[@]}"; do follow 4 --root --node "$node"; done
  eventually as_user bbctl doctor
  follow 5 --root --node n1
  follow 6
  expect test -s hello/greeting
  eventually queue_is_empty
  rmdir "$SANDBOX"/devices/n?/cistern
}

test_a_node_is_taken_out_for_maintenance_as_the_manual_says() {
  new_site --edit 'printf "[staging]\nmax_rate = \"10MB/s\"\n" >>bbd.toml'
  submit --nodelist=n1 --bb-capacity=64MiB --bb-stage-out=file,saved <<<'touch began; sleep 2; head -c 50M /dev/zero >"$BB_JOB/file"'
  eventually test -e began
  follow_procedure "Taking a node out" 1
  bb-sandbox kill-node "$SANDBOX" n1 --wipe
  expect_equal "$(stat -c %s saved)" $((50 << 20))
  bb-sandbox start-node "$SANDBOX" n1
  follow_procedure "Taking a node out" 2 --node n1
  expect_equal "$(as_user srun --nodelist=n1 --bb-capacity=8MiB hostname)" n1
  eventually queue_is_empty
}

test_cistern_is_upgraded_under_a_running_job_as_the_manual_says() {
  new_site
  hold_buffer "buffer capacity=64MiB" 'stage_out source=$BB_JOB destination=results'
  on n2 'echo before >file'
  follow_procedure "Upgrading Cistern" 1
  local node
  for node in "${NODES[@]}"; do follow_procedure "Upgrading Cistern" 2 --node "$node"; done
  eventually as_root_on n4 bbctl doctor
  on n3 'echo after >>file'
  release_buffer
  eventually queue_is_empty
  expect_equal "$(xargs <results/file)" "before after"
}

start_accounting() {
  (umask 077 && printf '%s\n' DbdHost=localhost SlurmUser=bbslurm StorageType=accounting_storage/mysql StorageHost=127.0.0.1 \
    PidFile=/run/slurmdbd.pid "LogFile=$SANDBOX/log/slurmdbd.log" >"$SANDBOX/etc/slurmdbd.conf")
  printf '%s\n' AccountingStorageType=accounting_storage/slurmdbd AccountingStorageHost=ctl \
    AccountingStorageEnforce=limits,qos >>"$SANDBOX/etc/slurm.conf"
  expect in_sandbox --root -- bash -ec 'chown bbslurm "$0"
    mariadb-install-db --no-defaults --user=root --datadir=/run/database --innodb-log-file-size=16M >/dev/null
    setsid -f mariadbd --no-defaults --user=root --datadir=/run/database --socket=/run/database.sock \
      --skip-grant-tables --innodb-log-file-size=16M </dev/null &>/run/database.log' "$SANDBOX/etc/slurmdbd.conf"
  eventually in_sandbox --root -- mariadb-admin --no-defaults --socket=/run/database.sock create slurm_acct_db
  expect in_sandbox --root -- slurmdbd
  eventually in_sandbox --root -- sacctmgr --immediate add cluster sandbox
  rm "$SANDBOX/state/slurmctld/clustername" # From Slurm 24.11 it has an id, and the database picks another.
  expect in_sandbox --root -- sacctmgr --immediate add account physics
  expect in_sandbox --root -- sacctmgr --immediate add user bbuser,bbother account=physics
}

# waits_for JOB REASON
waits_for() { [[ $(as_user squeue -h -j "$1" -o %r) == "$2" ]]; }
has_charged() { follow_procedure "Limiting and accounting" 3 | grep -E "^$1 .* physics .*gres/cistern=$2,"; }

test_room_is_limited_and_accounted_for_as_the_manual_says() {
  new_site
  start_accounting
  follow_procedure "Limiting and accounting" 1
  eventually in_sandbox --root -- sh -c 'sacctmgr --noheader show tres | grep cistern'
  follow_procedure "Limiting and accounting" 2
  local first second others
  submit --nodes=2 --bb-capacity=800MiB <<<'touch began; until [[ -e release ]]; do sleep 0.1; done'
  first=$JOB
  eventually test -e began
  submit --bb-capacity=400MiB <<<true
  second=$JOB
  eventually waits_for "$second" QOSMaxGRESPerUser
  others=$(in_sandbox --user bbother -- sbatch --parsable --output=/dev/null --bb-capacity=800MiB --wrap=true)
  eventually waits_for "$others" AssocGrpGRES
  expect_equal "$(as_user srun echo plain)" plain
  touch release
  eventually queue_is_empty
  for JOB in "$first" "$second" "$others"; do finish COMPLETED; done
  eventually has_charged "$first" 800
}

test_the_doctor_names_what_is_wrong_and_a_job_is_told_of_a_node_without_a_device() {
  new_site --edit 'sed -i "s/,DeferBatch//; s/^BatchStartTimeout.*/BatchStartTimeout=10\nPrologEpilogTimeout=60\nKillWait=200/" slurm.conf
    sed -i "s/^Directive.*/Directive=CISTERN/; /Timeout/d" burst_buffer.conf
    sed -i "s|/%h\"$|/%h/nvme\"|; /^gres/d" bbd.toml
    mkdir ../devices/n{1,3,4}/nvme; chmod 777 ../devices/n3/nvme'
  eventually all_nodes_are_heard
  sed '$s/$/\n[fabric]\nprovider = "pigeon"/; /cgroup_root/d; /slurm_user/d' "$SANDBOX/etc/bbd.toml" >pigeon.toml
  expect_exit 1 as_root_on n3 env CISTERN_CONF="$PWD/pigeon.toml" bbctl doctor --json
  expect_equal "$(jq -r '.findings[] | select(.verdict == "problem") | .subject' <<<"$SAID" | paste -sd ,)" \
    "SlurmUser,PrologFlags=DeferBatch,BatchStartTimeout,PrologEpilogTimeout,KillWait,burst_buffer.conf,OtherTimeout,StageOutTimeout,node n2,device $SANDBOX/devices/n3/nvme,provider pigeon"
  expect_text "$SAID" "it is 10 s, so a job may be requeued while it stages in; set it to 3600 or more"
  expect_text "$(as_user bbctl metrics)" 'cistern_pool_usable{node="n2",pool="default"} 0'

  submit --nodes=4 --no-requeue <<<$'#BB buffer capacity=64MiB\ntouch ran'
  finish FAILED
  expect_text "$(job_output)" "node n2: its device '$SANDBOX/devices/n2/nvme' cannot be used"
  expect_not test -e ran
  rmdir "$SANDBOX"/devices/n?/nvme
}

test_a_job_id_that_is_used_again_cannot_touch_the_held_data_of_the_first() {
  new_site
  mkdir results
  submit --bb-capacity=8MiB --bb-stage-out='$BB_JOB,results' <<<'echo kept >"$BB_JOB/file"'
  eventually buffer_shows '.state == "held"'
  in_sandbox --root -- bash -c "$SYSTEMD"$'\n''slurmctld() { rm -r "$0"/*; command slurmctld -i; }; systemctl restart slurmctld' "$SANDBOX/state/slurmctld"
  in_sandbox --user bbother -- sbatch --output=/dev/null --wrap="sleep 600" >second
  expect_equal "$(<second)" "Submitted batch job $JOB"
  eventually job_is_running
  in_sandbox --user bbother -- scancel --hurry "$JOB"
  finish CANCELLED
  in_sandbox --user bbslurm -- bbctl slurm teardown "$JOB"
  hand_over
  as_user bbctl retry "$JOB"
  expect_equal "$(<results/file)" kept
}

job_is_running() { [[ $(job_state) == RUNNING ]]; }
all_nodes_are_heard() { [[ $(as_user bbctl metrics | grep -c '^cistern_node_up.* 1$') == 4 ]]; }
shows_pools() { as_user scontrol show burst | grep -E "=default .*TotalSpace=[1-9]"; }

test_metrics_pass_promtool_and_slurm_shows_the_pools() {
  new_site
  hold_buffer "buffer capacity=64MiB"
  on n2 'head -c 1000 /dev/zero >file'
  eventually buffer_shows '.used_bytes == 1000'
  as_user bbctl metrics >scraped
  expect promtool check metrics <scraped
  local rules=$CISTERN_PREFIX/share/cistern/conf/cistern.rules.yml name
  expect promtool check rules "$rules"
  while read -r name; do expect grep -q "^$name\b" scraped; done < <(grep -o 'cistern_[a-z_]*' "$rules")
  expect grep -Fx 'cistern_buffers{state="running"} 1' scraped
  expect grep -Fx 'cistern_reserved_bytes{node="n2",pool="default"} 16777216' scraped
  expect grep -Fx 'cistern_used_bytes{node="n2",pool="default"} 1000' scraped
  sed 's/"ctl"/"ctl:1"/' "$SANDBOX/etc/bbd.toml" >away.toml
  expect_equal "$(as_user env CISTERN_CONF=away.toml bbctl metrics | tail -1)" "cistern_coordinator_up 0"
  eventually shows_pools
  release_buffer
}

test_a_daemon_logs_to_the_journal_with_priorities() {
  new_site --setup none
  expect_exit 1 as_user sh -c 'JOURNAL_STREAM=$(stat -L -c %d:%i /proc/self/fd/2) bbd --config absent'
  expect_equal "$SAID" "<4>bbd: cannot open 'absent': No such file or directory"
}

run_test "$1"
