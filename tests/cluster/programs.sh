#!/bin/bash
# Other people's programs, unmodified, in the buffer.
# shellcheck source=tests/cluster/lib.sh disable=SC2016
source "$(dirname "$0")/lib.sh"

test_the_fences_of_mpi_wait_for_all_nodes() {
  mpicc -x c -o late - <<'END'
#include <mpi.h>
#include <stdio.h>
#include <unistd.h>
int main(void) {
  int rank = 0;
  MPI_Init(NULL, NULL);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  if (rank == 0) sleep(1), fclose(fopen("arrived", "w"));
  MPI_Finalize();
  return access("arrived", F_OK) != 0;
}
END
  expect as_user srun --nodes=3 ./late
}

test_fio_verifies_on_one_node_what_it_wrote_on_another() {
  hold_buffer "buffer capacity=256MiB"
  cat >jobs.fio <<'END'
[global]
size=8M
verify=crc32c
verify_state_save=0
[buffered]
rw=randwrite
bsrange=512-70k
bs_unaligned=1
[direct]
rw=randwrite
bs=16k
direct=1
ioengine=libaio
iodepth=8
[mapped]
rw=randwrite
bs=8k
ioengine=mmap
[streamed]
rw=write
bs=1M
numjobs=2
end_fsync=1
END
  expect_exit 0 on n2 "fio $PWD/jobs.fio"
  expect_exit 0 on n3 "fio --verify_only $PWD/jobs.fio"
  on n4 'dd if=/dev/urandom of=direct.0.0 bs=1 seek=5000000 count=4 conv=notrunc status=none'
  expect_not on n3 "fio --verify_only $PWD/jobs.fio &>/dev/null"
  release_buffer
}

test_parallel_hdf5_and_mpi_io_write_what_they_write_on_a_disk() {
  cp "$CISTERN_PROGRAMS/parallel_io" .
  ompi_info --parsable | awk -F : '$2 == "io" && !seen[$3]++ {print $3}' >ios # OMPIO, and ROMIO until Open MPI 6.
  submit --nodes=4 <<'END'
#BB buffer capacity=128MiB
set -e
mkdir disk && srun ./parallel_io disk
for io in $(<ios); do
  mkdir "$BB_JOB/$io" && OMPI_MCA_io=$io srun ./parallel_io "$BB_JOB/$io"
  for file in disk/*.h5; do h5diff "$file" "$BB_JOB/$io/${file#*/}" && echo same; done
  for file in disk/*.raw; do cmp "$file" "$BB_JOB/$io/${file#*/}" && echo same; done
done
END
  finish COMPLETED
  expect_equal "$(job_output | uniq -c | xargs)" "$((6 * $(wc -l <ios))) same"
}

test_h5py_refuses_a_second_writer_on_another_node_until_the_first_is_killed() {
  hold_buffer "buffer capacity=64MiB"
  local -r python=/usr/bin/python3
  on n2 "echo \$\$ >$PWD/pid; exec $python -c '
import h5py, signal
file = h5py.File(\"data.h5\", \"w\")
file[\"x\"] = [1, 2, 3]
file.flush()
open(\"$PWD/holding\", \"w\")
signal.pause()'" &
  eventually test -e holding
  local -r append="$python -c 'import h5py; print(h5py.File(\"data.h5\", \"a\")[\"x\"][:])'"
  expect_exit 1 on n3 "$append"
  expect_text "$SAID" "nable to lock file"
  as_root_on n2 kill -KILL "$(<pid)"
  wait $! || true
  expect_equal "$(on n3 "$append")" "[1 2 3]"
  release_buffer
}

test_sqlite_in_wal_mode_keeps_every_row_that_it_has_committed() {
  cat >rows.py <<'END'
"""rows.py DATABASE NAME OTHER: commits up to 100 rows beside OTHER, and prints how many."""
import os, sqlite3, sys, time
path, name, other = sys.argv[1:]
database = sqlite3.connect(path, timeout=60, isolation_level=None)
open(name, "w").close()
while not os.path.exists(other):
    time.sleep(0.001)
count = 0
try:
    while count < 100:
        database.execute("insert into t values (?)", (name,))
        count += 1
        time.sleep(0.002)
except sqlite3.OperationalError as error:
    print(error, file=sys.stderr)
print(count)
END
  hold_buffer "buffer capacity=64MiB"
  local -r python=/usr/bin/python3
  sql() { on n1 "$python -c 'import sqlite3; print(sqlite3.connect(\"$1.db\").execute(\"$2\").fetchone())'"; }
  local node
  for node in n2 n3; do
    expect_equal "$(sql "$node" 'pragma journal_mode=wal')" "('wal',)"
    sql "$node" 'create table t(x)'
    on n2 "$python $PWD/rows.py $node.db $node.a $node.b" >"first.$node" &
    on "$node" "$python $PWD/rows.py $node.db $node.b $node.a" >"second.$node"
    wait $!
    expect_equal "$(sql "$node" 'select count(*) from t')" "($(($(<"first.$node") + $(<"second.$node"))),)"
    expect_equal "$(sql "$node" 'pragma integrity_check')" "('ok',)"
  done
  expect_equal "$(cat first.n2 second.n2 | xargs)" "100 100"
  expect grep -qx 100 first.n3 second.n3
  release_buffer
  eventually grep -q "'n3.db-shm' in the buffer: a lock was refused" "$JOB.out"
  expect_equal "$(grep -c n2.db "$JOB.out")" 0
}

test_stores_of_two_nodes_to_one_page_are_an_error_that_the_output_explains() {
  cat >store.py <<'END'
import mmap, os, time
rank = int(os.environ["SLURM_PROCID"])
with open(os.environ["BB_JOB"] + "/array", "r+b") as file:
    memory = mmap.mmap(file.fileno(), 0)
    memory[rank] = ord("x")
    open(f"stored.{rank}", "w").close()
    while not os.path.exists("stored.1" if rank == 0 else "synced.0"):
        time.sleep(0.01)
    memory.flush()
    open(f"synced.{rank}", "w").close()
END
  submit --nodes=2 <<'END'
#BB buffer capacity=64MiB
printf .. >"$BB_JOB/array"
srun --wait=0 /usr/bin/python3 store.py
cp "$BB_JOB/array" .
END
  finish COMPLETED
  expect_equal "$(echo synced.*) $(<array)" "synced.0 x."
  expect_text "$(job_output)" "Input/output error"
  eventually grep -q "'array' in the buffer: stores to a shared mapping of it were lost" "$JOB.out"
}

test_git_tar_and_rsync_carry_a_tree_from_node_to_node() {
  cp -a /usr/include/linux tree
  truncate -s 1G tree/sparse && echo end >>tree/sparse
  ln tree/fuse.h tree/hard && ln -s ../nowhere tree/soft && mkfifo tree/fifo
  echo odd >$'tree/a name\twith "é"' && setfattr -n user.origin -v here tree/fs.h
  chmod 555 tree/usb && hand_over
  hold_buffer "buffer capacity=128MiB"
  on n1 "tar -C $PWD --sparse --xattrs --format=posix -cf tree.tar tree"
  on n2 'tar --xattrs -xpf tree.tar'
  on n3 'tar -df tree.tar && rsync -aHXS tree/ copy'
  expect_equal "$(on n4 "rsync -aHXcni --delete $PWD/tree/ copy; du -k copy/sparse | awk '\$1 > 100'")" ""

  # Newer gits repack in the background after a commit, and a clone meanwhile fails on any file system.
  local -r git='git -c user.name=test -c user.email=test@localhost -c maintenance.auto=false'
  on n1 "cd copy && rm sparse fifo && git init -q && git add . && $git commit -qm first"
  on n2 "git clone -q copy clone && cd clone && git mv netfilter moved && $git commit -qm second && git gc -q"
  on n3 'cd copy && git pull -q ../clone && git fsck --strict'
  expect_equal "$(on n4 'cd copy && git status --porcelain && git log --format=%s' | xargs)" "second first"
  release_buffer
}

test_any_kind_of_process_sees_the_same_files() {
  hold_buffer "buffer capacity=64MiB"
  echo '#include <stdio.h>
    int main(int n, char** words) { FILE* f = fopen(words[1], "r"); for (int c; (c = getc(f)) >= 0;) putchar(c); }' >cat.c
  on n1 "cc -static -o static $PWD/cat.c && cc -o dynamic $PWD/cat.c"
  on n2 '{ echo one; (echo two); } >file 2>&1'
  expect_equal "$(on n3 './static file; env -i ./dynamic "$PWD/file"; { read -r a; (read -r b; echo "$a $b"); } <file' | xargs)" \
    "one two one two one two"
  on n1 'cp /bin/echo dynamic'
  expect_equal "$(on n3 './dynamic replaced')" replaced
  release_buffer
}

test_a_container_uses_the_buffer_and_libckpt_through_one_bind() {
  submit_actor --nodes=2 <<'END'
set -e
prefix=$(dirname "$LD_LIBRARY_PATH")
contained=(bwrap --unshare-user --ro-bind /usr /usr --ro-bind /etc /etc --symlink usr/bin /bin --symlink usr/lib /lib
  --symlink usr/lib64 /lib64 --proc /proc --dev /dev --tmpfs /tmp --ro-bind "$prefix" "$prefix" --ro-bind actor /actor)
srun "${contained[@]}" --bind "$BB_ROOT" "$BB_ROOT" sh -c 'hostname >>"$BB_JOB/hosts"'
sort "$BB_JOB/hosts"
# At another path, and with no view of backing storage.
alone=(env -i LD_LIBRARY_PATH="$LD_LIBRARY_PATH" PATH=/usr/bin HOME=/tmp OMPI_MCA_ess_singleton_isolated=1 BB_ROOT=/bb)
"${alone[@]}" "${contained[@]}" --bind "$BB_ROOT" /bb /actor open restore save=1 close
"${alone[@]}" "${contained[@]}" --bind "$BB_ROOT" /bb /actor open restore close
END
  finish COMPLETED
  expect_equal "$(job_output | grep -c '^n[1-4]$') $(job_output | tail -n 1)" "2 restored 1"
  expect_exit 0 as_user bbctl verify saved
}

test_a_container_has_the_buffer_back_after_its_worker_is_killed() {
  submit_actor --nodelist=n1 <<'END'
bwrap --unshare-user --ro-bind / / --dev /dev --bind "$PWD" "$PWD" \
  --bind "$BB_ROOT" "$BB_ROOT" env -i PATH=/usr/bin HOME="$PWD" TMPDIR=/dev/shm LD_LIBRARY_PATH="$LD_LIBRARY_PATH" BB_ROOT="$BB_ROOT" \
  OMPI_MCA_ess_singleton_isolated=1 bash -c '
    echo kept >"$BB_ROOT/job/file"
    exec 3>>"$BB_ROOT/job/file"
    ./actor open save=1 protected pause=kill restore close
    echo more >&3
    cat "$BB_ROOT/job/file"'
END
  eventually test -e kill.reached
  restart_worker_on n1
  eventually buffer_shows '.nodes[0].used_bytes > 0'
  touch kill.go
  finish COMPLETED
  expect_text "$(job_output | xargs -d '\n')" "restored 1 bash: line 5: echo: write error: Transport endpoint is not connected kept"
}

run_test "$1"
