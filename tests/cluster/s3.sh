#!/bin/bash
# s3:// on a real MinIO, and on a mock that fails on request. Each test has a sandbox of its own,
# which has no way out, and the server runs on its controller.
# shellcheck source=tests/cluster/lib.sh disable=SC2016
source "$(dirname "$0")/lib.sh"
# shellcheck source=tests/cluster/manual.sh
source "$(dirname "$0")/manual.sh"
HERE=$(realpath "$(dirname "$0")")
readonly KEY=AKIACISTERNTEST SECRET='very/secret+key'

# configure ENDPOINT [LINE...]: the user's AWS files.
configure() {
  ENDPOINT=$1
  mkdir -p "$SANDBOX/pfs/.aws"
  printf '%s\n' '[default]' "endpoint_url = $1" "${@:2}" >"$SANDBOX/pfs/.aws/config"
  printf '%s\n' '[default]' "aws_access_key_id = $KEY" "aws_secret_access_key = $SECRET" >"$SANDBOX/pfs/.aws/credentials"
}

start_minio() {
  local minio
  minio=$("$HERE/../find-minio.sh")
  new_site --setup plugin
  cp "$minio" .
  mkdir certs
  openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=ctl -addext subjectAltName=DNS:ctl \
    -keyout certs/private.key -out certs/public.crt 2>/dev/null
  hand_over
  as_user env MINIO_ROOT_USER=$KEY MINIO_ROOT_PASSWORD=$SECRET MINIO_UPDATE=off MINIO_BROWSER=off MINIO_CI_CD=on \
    setsid -f ./minio server --address :9000 --certs-dir certs objects &>minio.log
  configure https://ctl:9000 "ca_bundle = $PWD/certs/public.crt"
  eventually s3 my.bucket -X PUT
}

# start_mock [bb-sandbox up's options]
start_mock() {
  new_site --setup plugin "$@"
  cp "$HERE/s3_mock.py" .
  as_user setsid -f python3 s3_mock.py 9000 &>mock.out
  configure http://ctl:9000 'max_attempts = 4'
  eventually test -d uploads
}

# s3 TARGET [curl's options]: a request by another client than ours.
s3() {
  local -a signing=(--path-as-is) # Which curl 8 does not take with a signature.
  [[ ! -e certs ]] || signing=(--cacert certs/public.crt --aws-sigv4 aws:amz:us-east-1:s3 --user "$KEY:$SECRET"
    -H 'x-amz-content-sha256: UNSIGNED-PAYLOAD')
  as_user curl -fsS "${signing[@]}" "${@:2}" "$ENDPOINT/$1"
}
put() { s3 "$1" -X PUT --data-binary "$2"; }
keys() { s3 "my.bucket?list-type=2&prefix=${1//\//%2F}" | { grep -oP "(?<=<Key>$1)[^<]*" || (($? == 1)); } | xargs; }
expect_no_uploads() { expect_not grep -q '<Upload>' <(s3 'my.bucket?uploads='); }

faults() { : >requests && printf '%s\n' "$@" >faults.new && hand_over && mv faults.new faults; }
requests() { grep -cE -- "$1" requests || (($? == 1)); }
has_requests() { (($(requests "$2") >= $1)); }

# run [VARIABLE=VALUE...] DIRECTIVE... [-- COMMAND...]
run() {
  local -a variables=() directives=(--bb 'buffer capacity=256MiB')
  while [[ $1 =~ ^[A-Z_0-9]+= ]]; do variables+=("$1") && shift; done
  while [[ ${1:---} != -- ]]; do directives+=(--bb "$1") && shift; done
  (($#)) || set -- -- true
  as_user env "${variables[@]}" bbctl run --device device "${directives[@]}" "$@"
}
# copy FROM TO [KEY=VALUE...]: through a buffer.
copy() { run "stage_in source=$1 destination=\$BB_JOB/it" "stage_out source=\$BB_JOB/it destination=${*:2}"; }
discard_run() { as_user bbctl discard "$PWD"/device/*; }

describe_files() { (cd "$1" && find . -type f -printf '%p %m %T@\n' | sort); }

expect_no_secrets() {
  { as_user scontrol show job && as_user bbctl status "$JOB" --json; } >records.out
  expect_not grep -rF -e "$KEY" -e "$SECRET" -e ctl:9000 "$SANDBOX"/{log,state} ./*.out
}

test_a_tree_goes_to_minio_and_back() {
  start_minio
  mkdir -p "in/sub dir/deep" in/empty
  head -c 70M /dev/urandom >in/large
  head -c 3M /dev/urandom >"in/sub dir/middling é+"
  touch in/nothing "in/sub dir/deep/"{1..20}
  touch 'in/a+b c' in/100%41 'in/é&<x>?#=;' 'in/~*"\ ' $'in/tab\tline\n\001'
  echo text >in/script && chmod 750 in/{large,script} && touch -d '1969-07-20 20:17:40.5' in/script
  ln -s script link && hand_over

  submit --nodes=4 <<'END'
#BB buffer capacity=200MiB
#BB stage_in source=in destination=$BB_JOB/tree
#BB stage_out source=$BB_JOB destination=s3://my.bucket/%u/
ln -s tree "$BB_JOB/link"
END
  finish COMPLETED
  expect_text "$(job_output)" "'\$BB_JOB/link' is a link, which 's3://my.bucket/bbuser/link' cannot be; left out"
  expect cmp in/large <(s3 my.bucket/bbuser/tree/large)
  expect_equal "$(keys bbuser/tree/empty)" /
  expect_no_uploads

  put my.bucket/list $'s3://my.bucket/bbuser/tree/script $BB_JOB/listed\n'
  submit --nodes=4 --bb-stage-in=s3://my.bucket/bbuser/tree,tree <<'END'
#BB buffer capacity=200MiB
#BB stage_in type=list source=s3://my.bucket/list
#BB stage_in source=s3://my.bucket/absent destination=$BB_JOB missing=skip
#BB stage_out source=$BB_JOB destination=back
END
  finish COMPLETED
  expect diff -r in back/tree
  expect_equal "$(describe_files back/tree)" "$(describe_files in)"
  expect_equal "$(<back/listed)" text
  expect buffer_shows '[.nodes[] | select(.staged_in_bytes > 1048576)] | length > 2'
  expect_no_secrets

  # What is in the way. The same bytes never are.
  expect_exit 0 copy in s3://my.bucket/bbuser/tree existing=fail
  cp -a in/large old && echo more | tee -a in/{large,script} >/dev/null
  expect_exit 1 copy in s3://my.bucket/bbuser/tree existing=fail
  expect_text "$SAID" "'s3://my.bucket/bbuser/tree/large' exists, and existing=fail keeps it"
  expect_exit 0 as_user bbctl retry "$PWD"/device/* --destination s3://my.bucket/rescue/
  expect_equal "$(keys rescue/s3/my.bucket/bbuser/tree/sc)" ript
  expect_exit 0 copy in s3://my.bucket/bbuser/tree existing=backup
  expect cmp old <(s3 'my.bucket/bbuser/tree/large.~1~')
  expect_equal "$(s3 'my.bucket/bbuser/tree/script.~1~') $(s3 my.bucket/bbuser/tree/script | xargs)" "text text more"
  expect_not grep -E '(^| )\.' <(keys bbuser/tree/)
  expect_no_uploads

  local fetch='stage_in source=s3://my.bucket/list destination=$BB_JOB'
  expect_exit 1 run AWS_ACCESS_KEY_ID=$KEY AWS_SECRET_ACCESS_KEY=wrong "$fetch"
  expect_text "$SAID" "cannot find 's3://my.bucket/list': the server answers 403, SignatureDoesNotMatch"
  expect_exit 1 run "${fetch/my/no} missing=skip"
  expect_text "$SAID" NoSuchBucket
  expect_exit 1 copy old s3://no.bucket # A bucket is a directory, even if it is missing.
  expect_text "$SAID" NoSuchBucket
  expect discard_run

  mkdir cached && hand_over
  expect_exit 1 as_user bbctl run --device device --bb "buffer capacity=256MiB type=cache pfs=$PWD/cached" -- \
    sh -c 'chmod a-w cached && echo text >"$BB_JOB/new"'
  expect_exit 1 as_user bbctl retry "$PWD"/device/* --destination s3://my.bucket/rescue/
  expect_text "$SAID" "'\$BB_JOB/new' is in a cache, which cannot be saved to S3"
  expect as_user bbctl retry "$PWD"/device/* --destination rescue
  expect_equal "$(<"rescue$PWD/cached/new")" text
  configure https://ctl:9000
  expect_exit 1 run "$fetch"
  expect_text "$SAID" "name the server's authority with ca_bundle"
}

test_a_dataset_and_a_lazy_input_come_from_minio() {
  start_minio
  mkdir -p in/small && head -c 9M /dev/urandom >in/large && head -c 200K /dev/urandom | split -b 2K - in/small/
  hand_over
  expect run 'stage_in source=in destination=$BB_JOB' 'stage_out source=$BB_JOB destination=s3://my.bucket/in'
  local bytes
  for bytes in $((2 * (9216 + 200) << 10)) $(((9216 + 200) << 10)); do
    submit --nodes=2 <<'END'
#BB buffer capacity=64MiB
#BB dataset name=d source=s3://my.bucket/in
#BB stage_in source=s3://my.bucket/in destination=$BB_JOB mode=lazy
srun bash -c 'diff -r in $BB_JOB && diff -r in $BB_DATASET_d'
END
    finish COMPLETED
    expect_equal "$(buffer_status .staged_in_bytes)" "$bytes"
  done
}

test_a_chain_of_jobs_checkpoints_to_minio() {
  start_minio
  cp "$CISTERN_PROGRAMS/actor" .
  echo 'cistern_stall_seconds = 5' >>"$SANDBOX/pfs/.aws/config"
  local to='checkpoint destination=s3://my.bucket/saved/'
  submit --nodes=4 <<END
#BB buffer capacity=64MiB
#BB $to
srun ./actor open restore save=1 drained save=2 drained pause=open save=3 protected die
END
  eventually test -e open.reached
  expect_exit 1 run "$to" -- ./actor open
  expect_text "$SAID" "'s3://my.bucket/saved/actor' is in use by job $JOB"
  touch open.go
  finish FAILED
  local files=(checkpoint.h5 manifest.json rank0000{0..3}.h5)
  expect_equal "$(keys saved/actor/)" "${files[*]/#/2/} ${files[*]/#/3/} latest"
  expect_equal "$(s3 my.bucket/saved/actor/latest)" 3

  # A damaged version is passed over, and saved again beside itself. Half of one is cleared away.
  put my.bucket/saved/actor/3/rank00001.h5 damaged
  put my.bucket/saved/actor/.cistern-partial-9 9 && put my.bucket/saved/actor/9/rank00000.h5 half
  submit --nodes=3 --bb-capacity=64MiB --bb-checkpoint=s3://my.bucket/saved \
    <<<'srun ./actor open restore save=3 stage-out=s3://my.bucket/asked close'
  finish COMPLETED
  expect_text "$(job_output)" "passing over a damaged version: the copy of 's3://my.bucket/saved/actor/3'"
  expect_text "$(job_output)" "restored 2"
  expect_equal "$(keys saved/actor/ | xargs -n1 | grep -v h5 | xargs)" \
    "2/manifest.json 3.again-1/manifest.json 3/cistern.damaged 3/manifest.json latest"
  expect_exit 0 run CISTERN_CKPT_DIR=s3://my.bucket/saved -- sh -c './actor open=keep=1 restore save-files=4 \
    stage-in=s3://my.bucket/saved/actor/latest close; cat "$BB_JOB/latest"'
  expect_equal "${SAID%%$'\n'*}" "restored 3"
  expect_equal "$(keys saved/actor/)" "4/deep/0 4/manifest.json latest"
  expect_exit 0 run "$to" -- ./actor open restore-files close
  expect_equal "$SAID" "restored the file of 4"
  expect_no_uploads
  expect_no_secrets

  expect_exit 1 as_user ./actor open=destination=s3://my.bucket/saved
  expect_text "$SAID" "is reached through a buffer"
  expect_exit 1 as_user bbctl verify s3://my.bucket/saved
  expect_text "$SAID" "reads no S3"
}

test_faults_are_outlasted_or_reported_and_leave_no_upload() {
  start_mock
  mkdir in && head -c 65M /dev/urandom >in/large && echo small >in/small && hand_over

  faults '3 503 PUT /b/in/small' '1 stall partNumber=1' '1 garble partNumber=2' '1 503 partNumber=3' \
    '1 200 POST.*uploadId' '1 lose POST.*uploadId' '99 moved .'
  configure http://ctl:9000 'cistern_stall_seconds = 2'
  expect_exit 0 copy in s3://b/in
  expect_equal "$(ls uploads)" ""
  # The third wait is at least 0.2 s.
  expect awk '/ 503 .*small/ {last = $1; next} /PUT .*small/ && last {exit !($1 - last >= 0.2)}' requests
  faults '1 cut GET /b/in/large' '1 hang GET /b/in/large' '1 cut GET /b/in/small' '1 200 list-type' '1 cut list-type'
  expect_exit 0 copy s3://b/in back
  expect diff -r in back

  configure http://ctl:9000 'max_attempts = 3'
  faults '99 503 partNumber=2'
  expect_exit 1 copy in s3://b/failed
  expect_text "$SAID" "cannot write 's3://b/failed/large': the server answers 503, SlowDown: Please reduce your request rate. (tried 3 times)"
  expect_equal "$(ls uploads)" ""
  expect_exit 0 as_user bbctl retry "$PWD"/device/* --destination rescue
  expect diff -r in rescue/s3/b/failed

  # Against a server that is down, not every file takes all its attempts.
  mkdir many && touch many/{1..100}
  faults '999 503 PUT'
  expect_exit 1 copy many s3://b/many
  expect test "$(requests PUT)" -lt 200
  discard_run

  local part
  for part in large small; do
    faults "1 swap GET /b/in/$part"
    expect_exit 1 copy s3://b/in mixed
    expect_text "$SAID" "'s3://b/in/$part' changed while it was read"
  done
  faults '1 rival PUT /b/raced'
  expect_exit 1 copy in/small s3://b/raced existing=fail
  expect_equal "$(s3 b/raced)" "the rival's"
  discard_run

  # A leader that is restarted takes its upload up.
  faults '1 wait partNumber=3'
  submit --bb-capacity=128MiB --bb-stage-in=in --bb-stage-out=large,s3://b/resumed <<<true
  eventually has_requests 3 partNumber
  restart_worker_on n1
  finish COMPLETED
  touch go
  expect_equal "$(requests 'POST.*uploads=') $(ls uploads)" "1 "
  expect has_requests 1 'GET.*uploadId'
  expect cmp in/large <(s3 b/resumed)

  # A restore that cannot reach the newest version does not go back to an older one.
  cp "$CISTERN_PROGRAMS/actor" .
  faults '99 503 GET /b/saved/actor/2/rank'
  expect_exit 0 run 'checkpoint destination=s3://b/saved' -- ./actor open save=1 drained save=2 close
  expect_exit 0 run 'checkpoint destination=s3://b/saved' -- ./actor open restore close
  expect_text "$SAID" "restore failed: cannot restore version 2"
  expect_not grep damaged requests
}

test_any_key_is_staged_with_the_credentials_of_its_owner_alone() {
  start_mock --edit 'printf "[s3]\ninstance_credentials = true\nmetadata_endpoint = \"http://ctl:9000\"\n" >>bbd.toml'
  local key
  local -a odd=(../../out . a//b a/./c /lead slash/ %25s3 'x%2By%20z' %0D%01 dir/file dir-1 dir.2 dir%212)
  for key in "${odd[@]}"; do put "Old_Bucket/in/$key" "$key"; done
  put Old_Bucket/in/dir '' && put Old_Bucket/in/marked/ ''
  faults '1 blank continuation-token'
  expect_exit 0 run 'stage_in source=s3://Old_Bucket/in destination=$BB_JOB/in' \
    'stage_in source=s3://Old_Bucket/in/a//b destination=$BB_JOB' \
    'stage_out source=$BB_JOB destination=back' 'stage_out source=$BB_JOB/in destination=s3://b'
  expect_equal "$(cd back && find . -type f -o -empty | LC_ALL=C sort | tr '\r\001\n' 'R1|')" \
    './b|./in/R1|./in/%s3%s3|./in/%s3/lead|./in/.%s3|./in/..%s3/..%s3/out|./in/a/%s3/b|./in/a/.%s3/c|./in/dir!2|./in/dir-1|./in/dir.2|./in/dir/file|./in/marked|./in/slash/%s3|./in/x+y z|'
  for key in "${odd[@]}"; do expect_equal "$(s3 "b/$key")" "$key"; done

  put b/dir both
  expect_exit 1 copy s3://b clash
  expect_text "$SAID" "'s3://b/dir' is both an object and a prefix"
  expect_exit 0 copy s3://b/dir/ clash
  expect_equal "$(ls clash)" file

  local fetch='stage_in source=s3://b/dir destination=$BB_JOB'
  faults '9 403 .'
  expect_exit 1 run "$fetch"
  expect_text "$SAID" "403, AccessDenied: *** may not use ***"
  printf '%s\n' '[profile other]' 'aws_access_key_id = OTHER' 'aws_secret_access_key = x' \
    'endpoint_url = http://ctl:9000' >>"$SANDBOX/pfs/.aws/config"
  faults
  expect_exit 0 run AWS_PROFILE=other "$fetch"
  expect_equal "$(cut -d ' ' -f 3 requests | sort -u)" OTHER

  # bbctl run has no site to turn instance credentials on.
  rm "$SANDBOX/pfs/.aws/credentials"
  expect_exit 1 run "$fetch"
  expect_text "$SAID" "you have no AWS credentials"
  # Neither bbd's variables nor the job's count at a site.
  local -a variables=(AWS_ACCESS_KEY_ID=ROOTS AWS_SECRET_ACCESS_KEY=x AWS_PROFILE=other HOME=/ http_proxy=http://ctl:1)
  as_root_on n1 sh -c 'kill -STOP "$(ps -o ppid= -p "$(pgrep -x bbd)")"; kill -KILL "$(pgrep -x bbd)"'
  eventually as_root_on n1 sh -c '! pgrep -r R,S,D -x bbd'
  as_root_on n1 env "${variables[@]}" setsid -f bbd &>bbd.out
  faults
  submit --export=ALL,AWS_PROFILE=other --nodelist=n1 --bb-capacity=8MiB --bb-stage-in=s3://b/dir <<<'cat "$BB_JOB/dir"'
  finish COMPLETED
  expect_equal "$(job_output)" both
  expect_equal "$(grep -v /latest/ requests | cut -d ' ' -f 3 | sort -u)" INSTANCEKEY
}

test_the_script_that_opens_the_manuals_page_works() {
  start_minio
  s3 lab -X PUT
  put lab/inputs/one first
  put lab/inputs/two second
  follow_opening s3.md
  expect_equal "$(s3 lab/results/size)" 11
}

run_test "$1"
