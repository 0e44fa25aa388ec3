#!/bin/bash
# intercept=yes: the POSIX suite again, real programs, and what happens when either side fails.
# shellcheck source=tests/cluster/lib.sh disable=SC2016
source "$(dirname "$0")/lib.sh"

readonly LIBRARY=$CISTERN_PREFIX/lib/cistern/libcistern-intercept.so

# intercepted calls|bytes: of $JOB, once it has ended.
intercepted() {
  eventually has_no_buffers
  as_user bbctl report "$JOB" --json | jq ".total.intercepted.$1"
}

test_random_intercepted_calls_give_what_a_local_disk_gives() {
  run_contract '[model]' intercept=yes --export=ALL,CISTERN_INTERCEPT_EAGER=1
  expect test "$(intercepted calls)" -gt 50
}

test_four_nodes_share_files_with_every_possible_call_intercepted() {
  run_contract '~[model]' intercept=yes --export=ALL,CISTERN_INTERCEPT_EAGER=1
  expect test "$(intercepted calls)" -gt 5000
}

test_four_nodes_share_files_with_the_calls_that_are_worth_it_intercepted() {
  run_contract '~[model]' intercept=yes
  expect test "$(intercepted bytes)" -gt $((200 << 20))
}

test_the_calls_of_each_language_go_past_the_kernel_and_leave_the_same_bytes() {
  g++ -x c++ -o streams - <<'END'
#include <fstream>
int main(int, char** argv) {
  std::ofstream file(argv[1]);
  for (int line = 0; line < 4000000; ++line) file << line << '\n';
}
END
  gfortran -ffree-form -x f95 -o formatted - <<'END'
character(len=4096) :: path
call get_command_argument(1, path)
open(10, file=trim(path))
do i = 1, 1000000
  write(10, '(I10,F20.5)') i, i / 7.0
end do
end
END
  cat >arrays <<'END'
#!/usr/bin/python3
import sys, h5py, numpy
with h5py.File(sys.argv[1], "w") as file:
    for name in "abcd":
        file.create_dataset(name, data=numpy.arange(1 << 20), track_times=False)
END
  printf '#!/bin/sh\nexec seq 4000000 >"$1"\n' >stdio
  chmod +x arrays stdio
  local program
  for program in streams formatted arrays stdio; do
    submit --bb-capacity=256MiB --bb-intercept <<<"./$program expected && ./$program \$BB_JOB/file
      cmp expected \$BB_JOB/file"
    finish COMPLETED
    # Most of the file is written past the kernel, and most of it read.
    expect test "$(intercepted bytes)" -gt $(($(stat -c %s expected) * 5 / 4))
  done
}

test_mpi_io_writes_the_same_files_when_it_is_intercepted() {
  cp "$CISTERN_PROGRAMS/parallel_io" .
  submit --nodes=4 --export=ALL,CISTERN_INTERCEPT_EAGER=1 <<'END'
#BB buffer capacity=256MiB intercept=yes
set -e
for ranks in 1 4; do
  mkdir "$ranks" "$BB_JOB/$ranks"
  for top in . "$BB_JOB"; do srun --nodes=$ranks --ntasks=$ranks ./parallel_io "$top/$ranks"; done
done
for file in ?/*.h5; do h5diff "$file" "$BB_JOB/$file"; done
for file in ?/*.raw; do cmp "$file" "$BB_JOB/$file"; done
END
  finish COMPLETED
  expect test "$(intercepted calls)" -gt 0
}

test_a_job_with_only_a_dataset_reads_it_past_the_kernel() {
  mkdir data
  head -c 1234 /dev/urandom >data/first
  head -c 50000001 /dev/urandom >data/large
  submit --bb-intercept <<'END'
#BB dataset name=d source=data mode=wait
cksum <"$BB_DATASET_d/large"
END
  finish COMPLETED
  expect_equal "$(job_output)" "$(cksum <data/large)"
  expect test "$(intercepted bytes)" -gt 40000000
  eventually as_user bbctl dataset evict d
}

test_the_library_follows_the_users_own_preloads_and_not_into_another_job() {
  local -r own=$(cc -print-file-name=libm.so.6)
  cat >inner.sh <<<$'#!/bin/sh\necho "$LD_PRELOAD"'
  submit --export=ALL,LD_PRELOAD="$own" <<'END'
#BB buffer capacity=16MiB intercept=yes
srun printenv LD_PRELOAD
sbatch --quiet --output=inner.out inner.sh
END
  finish COMPLETED
  expect_equal "$(job_output)" "$own:$LIBRARY"
  eventually queue_is_empty
  expect_equal "$(<inner.out)" "$own"
  expect_equal "$(as_user bbctl run --bb 'buffer capacity=16MiB intercept=yes' -- printenv LD_PRELOAD)" "$LIBRARY"
}

test_a_program_that_is_built_with_address_sanitizer_runs() {
  cc -x c -fsanitize=address -o checked - <<'END'
#include <stdio.h>
int main(void) { for (int line = 1; line <= 2000000; ++line) printf("%d\n", line); }
END
  submit --bb-capacity=64MiB --bb-intercept <<<'ASAN_OPTIONS=detect_leaks=0 ./checked >$BB_JOB/file
    seq 2000000 | cmp - $BB_JOB/file'
  finish COMPLETED
}

test_a_shard_restarts_while_several_processes_stream() {
  hold_buffer "buffer capacity=1GiB intercept=yes"
  cat >endless.py <<END
import os, sys
file = os.open(sys.argv[1], os.O_WRONLY | os.O_CREAT)
while not os.path.exists("$PWD/stop"):
    os.pwrite(file, bytes(4 << 20), 0)
END
  on n3 'mkdir far && touch far/file'
  on n2 "for name in a b c; do LD_PRELOAD=$LIBRARY /usr/bin/python3 $PWD/endless.py \$name & done; wait" &
  eventually on n2 'test -s c'
  restart_worker_on n3
  eventually on n1 'timeout 5 touch far/other'
  touch stop
  wait $!
  release_buffer
}

test_a_writer_learns_that_its_worker_has_died_and_keeps_all_but_its_last_writes() {
  hold_buffer "buffer capacity=1GiB intercept=yes"
  cat >slow.py <<END
import os, time
file = os.open("slow", os.O_WRONLY | os.O_CREAT)
os.write(file, bytes(8 << 20))
try:
    for count in range(100000):
        os.write(file, b"%9d\n" % count)
        if count == 200:
            open("$PWD/writing", "w").close()
        time.sleep(0.01)
except OSError as error:
    print(count, error.strerror)
END
  on n2 "LD_PRELOAD=$LIBRARY /usr/bin/python3 $PWD/slow.py" >said &
  eventually test -e writing
  restart_worker_on n2
  wait $!
  local count reason
  read -r count reason <said
  expect_equal "$reason" "Transport endpoint is not connected"
  eventually on n2 'test -e slow'
  on n3 'tail -c +$((8 * 1048576 + 1)) slow' >kept
  expect diff kept <(seq -f %9g 0 $(($(wc -l <kept) - 1)))
  expect test $((count - $(wc -l <kept))) -le 100 # Each took over a hundredth of a second.
  release_buffer
}

test_a_process_that_scribbles_on_its_channel_harms_no_other_file() {
  hold_buffer "buffer capacity=1GiB intercept=yes"
  cat >scribble.py <<'END'
import ctypes, os, random
for trial in range(40):
    file = os.open("victim", os.O_RDWR | os.O_CREAT | os.O_TRUNC)
    os.write(file, bytes(5 << 20))
    start, end = next([int(edge, 16) for edge in line.split()[0].split("-")]
                      for line in open("/proc/self/maps") if "SYSV" in line)
    header = start + (8 << 20) + 8  # Past the ring and the nonce.
    random.seed(trial)
    state = random.choice([random.getrandbits(63), (random.randrange(9) << 40) + random.randrange(16 << 20)])
    ctypes.memmove(header + 8, random.randbytes(4096), 4096)
    ctypes.memmove(header, state.to_bytes(8, "little"), 8)
    try:
        os.close(file)
    except OSError:
        pass
END
  head -c 20M /dev/urandom >original
  local -r worker=$(worker_on n2)
  on n2 "LD_PRELOAD=$LIBRARY dd if=$PWD/original of=kept bs=300k status=none"
  on n2 "LD_PRELOAD=$LIBRARY /usr/bin/python3 $PWD/scribble.py"
  expect on n3 "cmp kept $PWD/original"
  expect_equal "$(worker_on n2)" "$worker"
  release_buffer
}

run_test "$1"
