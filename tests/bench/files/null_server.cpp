// A FUSE server that does nothing, and so is as fast as any can be.
//   null_server MOUNT_POINT [--dataset]
//
// It is mounted as a buffer is, and lets the kernel cache for as long. It only remembers which
// names exist, in its one directory. Every file is 1 GiB of zeros.
//
// With --dataset it is mounted as a dataset is, and has every DIRECTORY/NUMBER, with 4 KiB.
#include <fuse_lowlevel.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <string>
#include <unordered_map>
#include <vector>

namespace {

constexpr double kCacheSeconds = 1;
constexpr fuse_ino_t kFirstDatasetFile = 1 << 20;

struct Names {
  std::unordered_map<std::string, fuse_ino_t> inodes;
  fuse_ino_t issued = FUSE_ROOT_ID;
  uid_t owner = ::getuid();
  std::vector<char> zeros = std::vector<char>(1 << 20);
};

Names& names_of(fuse_req_t request) { return *static_cast<Names*>(fuse_req_userdata(request)); }

fuse_entry_param entry_for(fuse_req_t request, fuse_ino_t inode) {
  fuse_entry_param entry{
      .ino = inode, .attr_timeout = kCacheSeconds, .entry_timeout = kCacheSeconds};
  entry.attr.st_ino = inode;
  entry.attr.st_mode = (inode == FUSE_ROOT_ID ? S_IFDIR : S_IFREG) | 0700;
  entry.attr.st_nlink = 1;
  entry.attr.st_uid = names_of(request).owner;
  entry.attr.st_size = off_t{1} << 30;
  return entry;
}

fuse_lowlevel_ops operations() {
  fuse_lowlevel_ops table{};
  table.lookup = [](fuse_req_t request, fuse_ino_t, const char* name) {
    const auto found = names_of(request).inodes.find(name);
    if (found == names_of(request).inodes.end()) {
      fuse_reply_err(request, ENOENT);
      return;
    }
    const fuse_entry_param entry = entry_for(request, found->second);
    fuse_reply_entry(request, &entry);
  };
  table.getattr = [](fuse_req_t request, fuse_ino_t inode, fuse_file_info*) {
    const fuse_entry_param entry = entry_for(request, inode);
    fuse_reply_attr(request, &entry.attr, kCacheSeconds);
  };
  table.create = [](fuse_req_t request, fuse_ino_t, const char* name, mode_t,
                    fuse_file_info* file) {
    Names& names = names_of(request);
    const fuse_entry_param entry = entry_for(request, names.inodes[name] = ++names.issued);
    fuse_reply_create(request, &entry, file);
  };
  table.unlink = [](fuse_req_t request, fuse_ino_t, const char* name) {
    names_of(request).inodes.erase(name);
    fuse_reply_err(request, 0);
  };
  table.read = [](fuse_req_t request, fuse_ino_t, size_t size, off_t, fuse_file_info*) {
    fuse_reply_buf(request, names_of(request).zeros.data(), size);
  };
  return table;
}

fuse_entry_param dataset_entry(fuse_req_t request, fuse_ino_t inode) {
  fuse_entry_param entry = entry_for(request, inode);
  entry.attr_timeout = entry.entry_timeout = 1e9;
  entry.attr.st_mode = (inode < kFirstDatasetFile ? S_IFDIR : S_IFREG) | 0700;
  entry.attr.st_size = 4096;
  return entry;
}

fuse_lowlevel_ops dataset_operations() {
  fuse_lowlevel_ops table{.read = operations().read};
  table.init = [](void*, fuse_conn_info* connection) {
    connection->want &= ~static_cast<unsigned>(FUSE_CAP_AUTO_INVAL_DATA);
  };
  table.open = [](fuse_req_t request, fuse_ino_t, fuse_file_info*) {
    fuse_reply_err(request, ENOSYS);
  };
  table.lookup = [](fuse_req_t request, fuse_ino_t parent, const char* name) {
    const fuse_ino_t first = parent == FUSE_ROOT_ID ? FUSE_ROOT_ID + 1 : kFirstDatasetFile;
    const fuse_entry_param entry = dataset_entry(request, first + std::strtoull(name, nullptr, 10));
    fuse_reply_entry(request, &entry);
  };
  table.getattr = [](fuse_req_t request, fuse_ino_t inode, fuse_file_info*) {
    const fuse_entry_param entry = dataset_entry(request, inode);
    fuse_reply_attr(request, &entry.attr, entry.attr_timeout);
  };
  return table;
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 2 && argc != 3) return 2;
  const bool is_dataset = argc == 3;
  std::string options =
      is_dataset ? "-onosuid,nodev,default_permissions,ro" : "-onosuid,nodev,default_permissions";
  std::array<char*, 2> words{argv[0], options.data()};
  fuse_args arguments = FUSE_ARGS_INIT(words.size(), words.data());
  const fuse_lowlevel_ops table = is_dataset ? dataset_operations() : operations();
  Names names;
  fuse_session* session = fuse_session_new(&arguments, &table, sizeof table, &names);
  if (session == nullptr || fuse_session_mount(session, argv[1]) != 0 || fuse_daemonize(0) != 0)
    return 1;
  return fuse_session_loop(session) == 0 ? 0 : 1;
}
