#!/bin/bash
# What one user cannot do to another, or to the site.
# shellcheck source=tests/cluster/lib.sh disable=SC2016
source "$(dirname "$0")/lib.sh"

readonly COORDINATOR=ctl:6821 BBD=/run/cistern/bbd.sock
readonly ENOENT=2 EACCES=13 ENOTCONN=107

as_other() { in_sandbox --user bbother --node n1 -- "$@"; }
knock() {
  [[ -e knocker ]] || cp "$CISTERN_PROGRAMS/knocker" .
  as_other ./knocker "$@" "$JOB"
}
repeated() { for ((i = 0; i < $1; i++)); do echo -n "$2 "; done; }

test_nobody_can_read_enter_query_or_discard_anothers_buffer() {
  mkdir results
  hold_buffer "buffer capacity=64MiB" 'stage_out source=$BB_JOB destination=results'
  on n1 'echo secret >file && chmod 777 . file'
  local pid attempt
  pid=$(worker_on n1)
  for attempt in "cat $BUFFER/file" "cd $BUFFER" "stat $BUFFER/../worker.sock" "ls $SANDBOX/devices/n1/*/" \
    "ls /proc/$pid/fd/" "cat $SANDBOX/state/n1/cistern/ledger/$JOB.0" "cat $SANDBOX/state/ctl/cistern/buffers/$JOB.0"; do
    expect_exit 1 as_other bash -c "$attempt || exit 1"
    expect_text "$SAID" "Permission denied"
  done
  # Nor can its owner get round the capacity, or reach another node's device.
  expect_exit 1 on n1 'touch ../stray || chmod 777 ..'
  expect_exit 2 on n1 "ls $SANDBOX/devices/n1/*/data /proc/$pid/fd/"
  expect_equal "$(as_root_on n2 find "$SANDBOX/devices" -mindepth 2 -maxdepth 2)" "$SANDBOX/devices/n2/cistern-$JOB.0"

  touch release
  eventually buffer_shows '.state == "held"'
  for attempt in status wait retry discard; do
    expect_exit 1 as_other bbctl "$attempt" "$JOB"
    expect_text "$SAID" "job $JOB has no buffer of yours"
  done
  expect_equal "$(as_other bbctl status)" "no buffers"
  expect_not grep -E "bbuser|results" <(as_other scontrol show bbstat 42001 42001)
  hand_over
  as_user bbctl retry "$JOB"
  finish COMPLETED
  expect_equal "$(<results/file)" secret
}

test_staging_cannot_read_or_write_what_its_user_cannot() {
  mkdir -m 1777 shared
  as_other sh -c 'umask 077; mkdir shared/private; echo secret >shared/private/file; echo theirs >shared/file; chmod 644 shared/file'
  as_user sh -c 'mkdir links; ln -s ../shared/private/file links/file; ln -s shared/private in; ln -s shared/file out'
  as_user sh -c 'echo "links/file \$BB_JOB/file" >list'
  local source
  for source in "source=links/file destination=\$BB_JOB" "source=in/ destination=\$BB_JOB" "source=list type=list"; do
    submit <<<$'#BB buffer capacity=8MiB\n'"#BB stage_in $source"$'\ncat "$BB_JOB/file"'
    finish FAILED
    expect_text "$(job_output)" "Permission denied"
    expect_not grep -q secret "$JOB.out"
  done

  submit <<'END'
#BB buffer capacity=8MiB
#BB stage_in source=links destination=$BB_JOB/links
#BB stage_out source=$BB_JOB/file destination=in/
#BB stage_out source=$BB_JOB/file destination=shared/file
#BB stage_out source=$BB_JOB/file destination=out
#BB stage_out source=$BB_JOB/theirs destination=stolen
echo mine >"$BB_JOB/file"; ln -s "$PWD/shared/private/file" "$BB_JOB/theirs"
END
  eventually buffer_shows '.state == "held"'
  expect_text "$(job_output)" "line 4: stage_out"
  expect_text "$(job_output)" "line 5: stage_out"
  expect_equal "$(cat shared/private/* shared/file | xargs)" "secret theirs"
  expect_not grep -h secret <(as_user find . ! -readable -prune -o -type f -exec cat {} +)
  as_user bbctl discard "$JOB"
  finish COMPLETED
}

test_a_request_with_a_missing_replayed_or_weak_credential_is_refused() {
  hold_buffer "buffer capacity=64MiB"
  expect_equal "$(knock replay $COORDINATOR | xargs)" "refused answered refused"
  expect_equal "$(knock ask $COORDINATOR | xargs) " "$(repeated 8 $EACCES && repeated 4 $ENOENT)"
  expect_equal "$(knock ask $BBD | xargs)" "$(repeated 4 $EACCES)$ENOTCONN"
  expect on n1 'touch still-there'
  release_buffer
}

test_a_peer_without_the_buffers_key_is_refused() {
  hold_buffer "buffer capacity=64MiB"
  cp "$CISTERN_PROGRAMS/knocker" .
  in_sandbox --root -- ./knocker secrets $COORDINATOR "$JOB" >told
  knock without-key $COORDINATOR <told
  knock with-key $COORDINATOR <told
  eventually on n1 'test -e with-key'
  expect_equal "$(on n1 ls)" with-key
  release_buffer
}

daemons() {
  in_sandbox --root -- ps -o pid=,rss= -C bbd | awk -v field="$1" '{n += $field} END {print n}'
}

test_garbage_and_stalled_connections_do_not_disturb_the_daemons() {
  local pids memory lines
  pids=$(daemons 1) memory=$(daemons 2) lines=$(cat "$SANDBOX"/log/{coordinator,n1.bbd}.log | wc -l)
  cp "$CISTERN_PROGRAMS/knocker" .
  as_other sh -c "./knocker besiege $COORDINATOR 0 & one=\$!; ./knocker besiege $BBD 0 &
    until [ -e over ]; do sleep 0.1; done; kill \$one \$!" >besiegers &
  eventually has_lines besiegers 2
  hold_buffer "buffer capacity=64MiB"
  expect on n1 'echo fine >file'
  release_buffer
  expect_equal "$(daemons 1)" "$pids"
  expect test "$(daemons 2)" -lt $((memory + 200000))
  expect test "$(cat "$SANDBOX"/log/{coordinator,n1.bbd}.log | wc -l)" -lt $((lines + 30))
  touch over
  wait $!
}

test_names_and_values_stay_text() {
  local name=$'$(touch shell)`touch shell`\'";os.exit()--%s%n\n2026 forged \e[31m\xff'
  submit --job-name="$name" --bb-stage-out='$BB_JOB,%x' --bb='#BB stage_out source=$BB_JOB destination="blocked/$HOME;`touch shell`%%s%x"' <<'END'
#BB buffer capacity=8MiB
echo kept >"$BB_JOB/$SLURM_JOB_NAME"
touch blocked
END
  eventually buffer_shows '.state == "held"'
  expect_equal "$(cat "$name/$name")" kept
  expect buffer_shows '.failure | contains("os.exit()--%s%n\\x0a2026 forged \\x1b[31m")'
  expect_not grep -aE $'^2026 forged|\e' "$JOB.out" "$SANDBOX"/log/{coordinator,n?.bbd}.log <(as_user bbctl status "$JOB")
  as_user bbctl discard "$JOB"
  finish COMPLETED
  expect_equal "$(find "$SANDBOX" -name shell)" ""
}

run_test "$1"
