// File mode, transfers, and the advice on when to save and stop.
#include <hdf5.h>

#include <ckpt.hpp>
#include <csignal>
#include <thread>

#include "tests/cluster/contract/support.hpp"

namespace {

std::string own_file() { return "by rank/" + std::to_string(my_rank()); }

void save_text(cistern::Checkpoint& checkpoint, int64_t version) {
  checkpoint.begin_save(version);
  std::ofstream(checkpoint.path(own_file())) << version << " of " << my_rank();
  CHECK(checkpoint.end(true));
  checkpoint.wait(CKPT_DRAINED);
}

/// Each rank writes or reads its quarter of one dataset, collectively, by parallel HDF5.
void share_hdf5(const std::string& path, std::vector<int>& quarter, bool write) {
  const hid_t access = H5Pcreate(H5P_FILE_ACCESS);
  const hid_t collective = H5Pcreate(H5P_DATASET_XFER);
  H5Pset_fapl_mpio(access, MPI_COMM_WORLD, MPI_INFO_NULL);
  H5Pset_dxpl_mpio(collective, H5FD_MPIO_COLLECTIVE);
  const hsize_t count = quarter.size();
  const hsize_t total = 4 * count;
  const hsize_t offset = count * static_cast<hsize_t>(my_rank());
  const hid_t whole = H5Screate_simple(1, &total, nullptr);
  const hid_t mine = H5Screate_simple(1, &count, nullptr);
  const hid_t file = write ? H5Fcreate(path.c_str(), H5F_ACC_EXCL, H5P_DEFAULT, access)
                           : H5Fopen(path.c_str(), H5F_ACC_RDONLY, access);
  const hid_t dataset =
      write ? H5Dcreate2(file, "d", H5T_NATIVE_INT, whole, H5P_DEFAULT, H5P_DEFAULT, H5P_DEFAULT)
            : H5Dopen2(file, "d", H5P_DEFAULT);
  H5Sselect_hyperslab(whole, H5S_SELECT_SET, &offset, nullptr, &count, nullptr);
  CHECK((write ? H5Dwrite(dataset, H5T_NATIVE_INT, mine, whole, collective, quarter.data())
               : H5Dread(dataset, H5T_NATIVE_INT, mine, whole, collective, quarter.data())) >= 0);
  for (const hid_t id : {dataset, mine, whole, collective, access}) H5Idec_ref(id);
  CHECK(H5Fclose(file) >= 0);
}

/// Likewise by MPI-IO.
void share_raw(const std::string& path, std::vector<int>& quarter, bool write) {
  MPI_File file = MPI_FILE_NULL;
  const auto count = static_cast<int>(quarter.size());
  const MPI_Offset offset = MPI_Offset{4} * count * my_rank();
  CHECK(MPI_File_open(MPI_COMM_WORLD, path.c_str(),
                      write ? MPI_MODE_CREATE | MPI_MODE_WRONLY : MPI_MODE_RDONLY, MPI_INFO_NULL,
                      &file) == MPI_SUCCESS);
  CHECK((write ? MPI_File_write_at_all(file, offset, quarter.data(), count, MPI_INT,
                                       MPI_STATUS_IGNORE)
               : MPI_File_read_at_all(file, offset, quarter.data(), count, MPI_INT,
                                      MPI_STATUS_IGNORE)) == MPI_SUCCESS);
  MPI_File_close(&file);
}

volatile std::sig_atomic_t own_handler_ran = 0;

}  // namespace

TEST_CASE("Files that the ranks share, by MPI-IO and parallel HDF5, come back") {
  std::vector<int> saved(300'001);
  std::iota(saved.begin(), saved.end(), 1'000'000 * my_rank());
  {
    cistern::Checkpoint checkpoint(MPI_COMM_WORLD, "shared");
    CHECK_FALSE(checkpoint.begin_restore());
    checkpoint.begin_save(5);
    share_hdf5(checkpoint.path("state.h5"), saved, true);
    share_raw(checkpoint.path("state.raw"), saved, true);
    CHECK(checkpoint.end(true));
    checkpoint.wait(CKPT_DRAINED);
  }
  move_to_backing_only("shared");
  for (const char* options : {"", "destination=moved"}) {
    cistern::Checkpoint checkpoint(MPI_COMM_WORLD, "shared", options);
    CHECK(checkpoint.begin_restore() == 5);
    for (const auto& [share, name] :
         {std::pair(&share_hdf5, "state.h5"), std::pair(&share_raw, "state.raw")}) {
      std::vector<int> restored(saved.size());
      share(checkpoint.path(name), restored, false);
      CHECK((restored == saved));
    }
    CHECK_THROWS_WITH(checkpoint.path("absent"), Contains("holds no file 'absent'"));
    CHECK(checkpoint.end(true));
  }
}

TEST_CASE("One rank's vote throws a save away, or passes a restart on to the version before") {
  cistern::Checkpoint checkpoint(MPI_COMM_WORLD, "votes");
  for (const int64_t version : {1, 2, 3}) save_text(checkpoint, version);
  checkpoint.begin_save(4);
  std::ofstream(checkpoint.path(own_file())) << "half";
  CHECK_FALSE(checkpoint.end(my_rank() != 2));
  CHECK_THAT(ckpt_error(), Contains("rank 2 found the files invalid"));
  checkpoint.wait(CKPT_DRAINED);
  CHECK_FALSE((exists("checkpoints/votes/1") || exists("checkpoints/votes/4")));

  CHECK(checkpoint.begin_restore() == 3);
  CHECK_FALSE(checkpoint.end(my_rank() != 3));
  CHECK(checkpoint.begin_restore() == 2);
  CHECK(contents_of(checkpoint.path(own_file())) == "2 of " + std::to_string(my_rank()));
  CHECK_FALSE(checkpoint.end(false));
  CHECK_THROWS_WITH(checkpoint.begin_restore(), Contains("no version in"));
}

TEST_CASE("A version with a damaged or lengthened file is not offered for a restart") {
  {
    cistern::Checkpoint checkpoint(MPI_COMM_WORLD, "corrupt", "keep=3");
    for (const int64_t version : {1, 2, 3}) save_text(checkpoint, version);
  }
  move_to_backing_only("corrupt");
  flip_last_bit("moved/corrupt/3/by rank/1");
  on_first_rank([] { std::ofstream("moved/corrupt/2/by rank/3", std::ios::app) << "more"; });
  cistern::Checkpoint checkpoint(MPI_COMM_WORLD, "corrupt", "destination=moved");
  CHECK(checkpoint.begin_restore() == 1);
  CHECK(checkpoint.end(true));
  int value = 0;
  checkpoint.protect_value("value", value);
  CHECK_THROWS_WITH(checkpoint.restore(), Contains("use ckpt_begin_restore"));
}

TEST_CASE("File mode refuses paths that leave the version, and calls out of order") {
  ckpt_t* ckpt = open_handle("turns");
  std::array<char, 4096> path{};
  CHECK(ckpt_path(ckpt, "file", path.data(), path.size()) == -EINVAL);
  CHECK(ckpt_begin_save(ckpt, 1) == CKPT_OK);
  for (const char* name : {"", "/etc/file", "a/../../file", "manifest.json", "\xFF"}) {
    CHECK(ckpt_path(ckpt, name, path.data(), path.size()) == -EINVAL);
  }
  CHECK(ckpt_path(ckpt, "file", path.data(), 8) == -ERANGE);
  CHECK(ckpt_begin_save(ckpt, 2) == -EINVAL);
  CHECK(ckpt_close(ckpt) == -EINVAL);
  CHECK_FALSE(exists("checkpoints/turns/1"));
}

TEST_CASE("Files that another open has cleared away are never committed in part", "[buffer]") {
  cistern::Checkpoint checkpoint(MPI_COMM_WORLD, "cleared");
  checkpoint.begin_save(1);
  std::ofstream(checkpoint.path(own_file())) << "first";
  cistern::Checkpoint(MPI_COMM_WORLD, "cleared").close();
  std::ofstream(checkpoint.path(own_file() + "b")) << "second";
  CHECK(checkpoint.end(true));
  CHECK_THROWS_WITH(checkpoint.wait(CKPT_PROTECTED), Contains("cleared away"));
}

TEST_CASE("Each rank stages a tree in and out by itself") {
  const std::string rank = std::to_string(my_rank());
  const std::string inside = (has_buffer() ? std::getenv("BB_JOB") : "scratch") + ("/rank " + rank);
  const std::string large(5'000'000, rank.front());
  std::filesystem::create_directories("input/" + rank + "/deep");
  std::ofstream("input/" + rank + "/deep/large") << large;

  cistern::Checkpoint checkpoint(MPI_COMM_WORLD, "staging");
  cistern::Transfer in = checkpoint.stage_in("input/" + rank, inside);
  while (!in.test()) std::this_thread::yield();
  in.wait();
  CHECK((contents_of(inside + "/deep/large") == large));
  std::ofstream(inside + "/result") << rank;
  cistern::Transfer out = checkpoint.stage_out(inside, "output/" + rank);
  checkpoint.stage_out(inside + "/result", "single/" + rank + "/").wait();

  CHECK_THROWS_WITH(checkpoint.stage_in("absent", inside).wait(),
                    Contains("absent': No such file"));
  CHECK_THROWS_WITH(checkpoint.stage_out(inside, "input/" + rank + "/deep/large/x").wait(),
                    Contains("Not a directory"));
  if (has_buffer())
    CHECK_THROWS_WITH(checkpoint.stage_in("input", inside + "/../.."),
                      Contains("is not in the buffer"));
  checkpoint.close();
  out.wait();
  CHECK((contents_of("output/" + rank + "/deep/large") == large));
  CHECK(contents_of("single/" + rank + "/result") == rank);
  std::filesystem::remove_all(inside);
}

TEST_CASE("When to save follows the interval, or else the measured cost") {
  const auto [options, at_first, after_a_save] = GENERATE(table<const char*, bool, bool>(
      {{"interval=1h", false, false}, {"interval=0s", true, true}, {"mtbf=1000d", true, false}}));
  cistern::Checkpoint checkpoint(MPI_COMM_WORLD, "pace", std::string(options) + " fresh=yes");
  int value = 0;
  checkpoint.protect_value("value", value);
  CHECK(checkpoint.should_save() == at_first);
  checkpoint.save(1);
  CHECK(checkpoint.should_save() == after_a_save);
}

TEST_CASE("A signal to one rank tells all to stop, and still reaches the program's own handler") {
  const int signal = GENERATE(SIGTERM, SIGUSR1);
  own_handler_ran = 0;
  std::signal(SIGTERM, SIG_DFL);  // Catch2 has one of its own.
  std::signal(SIGUSR1, [](int) { own_handler_ran = 1; });
  {
    cistern::Checkpoint checkpoint(MPI_COMM_WORLD, "stop");
    CHECK_FALSE(checkpoint.should_stop());
    if (my_rank() == 2) std::raise(signal);
    CHECK(checkpoint.should_stop());
    CHECK(checkpoint.should_stop());
  }
  CHECK((own_handler_ran == 1) == (my_rank() == 2 && signal == SIGUSR1));
  CHECK(std::signal(SIGTERM, SIG_DFL) == SIG_DFL);
  CHECK(cistern::Checkpoint(MPI_COMM_WORLD, "stop", "time_limit=1h margin=61min").should_stop());
}
