// A job's worker as an external client of a persistent buffer.
#include "bbd/worker/volumes/persistent_client.hpp"

#include <sys/stat.h>

#include "bbd/worker/fabric/derived_keys.hpp"
#include "tests/catch.hpp"
#include "tests/fakes/fake_buffer.hpp"

namespace cistern::worker::external_clients {
namespace {

using fakes::must;
using fakes::pattern;

struct PersistentBuffer : fakes::FakeBuffer {
  explicit PersistentBuffer(uint32_t nodes = 2, const std::string& settings = "")
      : FakeBuffer(nodes, "#BB buffer capacity=16MiB " + settings) {}

  /// Makes an external client and adds it to `list`, but does not tell the members.
  PersistentClient& make_client(bool with_its_key = true, bool writes = true,
                                const std::optional<Credentials>& user = {}) {
    fakes::FakeTransport& transport = transports.emplace_back(network);
    list.newest = NodeId{raw(list.newest) + 1};
    list.external_clients.push_back({list.newest, transport.address(), {9, 0}, writes, user});
    const ClientCredential credential{
        list.newest, transport.address(),
        fabric::external_client_key(assignment(0).key,
                                    with_its_key ? list.newest : kExternalIdBase),
        user};
    const Attachment attachment{.bytes_per_node = 8 * kMiB, .membership = membership()};
    PersistentClient& external_client =
        external_clients.emplace_back(clock, clock, transport, attachment, credential,
                                      Owner{user ? user->uid : 0}, "/mount", writes);
    must(external_client.join(membership()));
    return external_client;
  }
  PersistentClient& admit_client(bool writes = true, const std::optional<Credentials>& user = {}) {
    PersistentClient& external_client = make_client(true, writes, user);
    admit(list);
    return external_client;
  }
  /// Creates a file and leaves it open, with writes that have not been sent to its shard.
  InodeId begin_file(PersistentClient& external_client, const std::string& name,
                     const std::string& bytes) {
    const metadata::Create create{
        .directory = metadata::kFilesRoot, .name = name, .mode = S_IFREG | 0644, .open = true};
    const InodeId inode = must(run(external_client.mount().names.create(create))).inode;
    must(run(external_client.mount().contents.write(inode, 0, bytes_of(bytes))));
    return inode;
  }

  ExternalClientList list;
  std::deque<fakes::FakeTransport> transports;
  std::deque<PersistentClient> external_clients;
};

TEST_CASE("An external client fills all of a buffer, and another reads it") {
  PersistentBuffer buffer;
  stage::FileSystem& tree = buffer.admit_client().tree();
  const std::string bytes = pattern(13 * kMiB, 1);
  must(buffer.run(stage::make_directories(tree, Location::parse("$BB_JOB/a/b"))));
  must(buffer.run(stage::write_new(tree, Location::parse("$BB_JOB/a/b/file"), bytes_of(bytes))));
  must(buffer.run(tree.rename(Location::parse("$BB_JOB/a/b"), Location::parse("$BB_JOB/b"))));
  CHECK((must(buffer.run(stage::read_text(buffer.admit_client().tree(),
                                          Location::parse("$BB_JOB/b/file")))) == bytes));
  CHECK(
      buffer.run(stage::write_new(tree, Location::parse("$BB_JOB/more"), bytes_of(bytes))).code() ==
      ENOSPC);
}

TEST_CASE("An external client's writes are recalled, also by a member that has restarted") {
  PersistentBuffer buffer;
  PersistentClient& external_client = buffer.admit_client();
  const InodeId inode = buffer.begin_file(external_client, "file", "one");
  CHECK(must(buffer.get(1, "$BB_JOB/file")) == "one");
  must(buffer.run(external_client.mount().names.remove({metadata::kFilesRoot, "file"},
                                                       client::Removing::kFile)));
  buffer.restart(0);
  must(external_client.join(buffer.membership()));
  buffer.clock.pass(5s);
  std::string text(3, '\0');
  must(buffer.run(
      external_client.mount().contents.read(inode, 0, std::as_writable_bytes(std::span(text)))));
  CHECK(text == "one");
}

TEST_CASE("An external client makes and syncs a new file while a mirrored buffer loses a node") {
  PersistentBuffer buffer(3, "protection=mirror");
  PersistentClient& external_client = buffer.admit_client();
  must(buffer.run(stage::write_new(external_client.tree(), Location::parse("$BB_JOB/before"),
                                   bytes_of("before"))));
  buffer.clock.pass(1s);
  // The lost node may have the new file's name, or take the external client's bytes.
  const uint32_t lost = GENERATE(0U, 1U, 2U);
  buffer.transport(lost).close();
  struct Job {
    static Task<> write(client::View& mount, Status& outcome) {
      outcome = co_await write_file(mount);
    }
    static Async<> write_file(client::View& mount) {
      const metadata::Create create{
          .directory = metadata::kFilesRoot, .name = "after", .mode = S_IFREG | 0644, .open = true};
      CO_TRY_LET(made, co_await mount.names.create(create));
      CO_TRY(co_await mount.contents.write(made.inode, 0, bytes_of("after")));
      co_return co_await mount.contents.sync(made.inode);
    }
  };
  Status outcome = fail(EINPROGRESS);
  detach(Job::write(external_client.mount(), outcome));
  buffer.clock.pass(500ms);
  buffer.fail_over(lost);
  must(external_client.join(buffer.membership()));
  buffer.clock.pass(20s);
  must(outcome);
  CHECK(must(buffer.get((lost + 1) % 3, "$BB_JOB/after")) == "after");
}

/// The buffer's owner has made these files, all in one segment, and a colleague comes.
struct SharedBuffer : PersistentBuffer {
  static constexpr uint32_t kColleague = 7;

  SharedBuffer() {
    stage::FileSystem& tree = node(1).buffer();
    for (const auto& [name, mode] :
         {std::pair("open", 0755), {"private", 0700}, {"sticky", 01777}}) {
      const std::string path = join_path("$BB_JOB", name);
      must(run(tree.make_directory(Location::parse(path))));
      set_mode(path, mode);
    }
    set_mode("$BB_JOB", 0777);
    for (const auto& [name, mode] : {std::pair("open/public", 0644),
                                     {"open/secret", 0600},
                                     {"open/shared", 0666},
                                     {"private/file", 0666},
                                     {"sticky/file", 0644},
                                     {"moved", 0644}}) {
      const std::string path = join_path("$BB_JOB", name);
      put(0, path, name);
      set_mode(path, mode);
    }
    must(run(tree.rename(Location::parse("$BB_JOB/moved"), Location::parse("$BB_JOB/open/moved"))));
  }
  void set_mode(const std::string& path, int mode) {
    must(run(node(0).names().set_attributes({.inode = inode_of(path), .permissions = mode})));
  }
  InodeId inode_of(const std::string& path) {
    return InodeId{must(run(node(0).buffer().stat(Location::parse(path), {}))).identity};
  }
  store::Extent extent_of(const std::string& path) {
    return must(run(node(0).contents().locate(inode_of(path), 0, kMiB, {})))
        .located.mappings.at(0)
        .extent;
  }
  /// Sends a raw request with the external client's key, bypassing the client's own checks.
  template <class Request>
  int send(PersistentClient& external_client, const Request& request, NodeId member = NodeId{0}) {
    return run(external_client.mount().client.rpc().call(member, request)).code();
  }
};

TEST_CASE_METHOD(SharedBuffer, "A colleague reads what the modes allow, by any request") {
  PersistentClient& external_client = admit_client(GENERATE(false, true), Credentials{kColleague});
  for (int round = 0; round < 2; ++round) {
    for (const std::string name : {"public", "shared"})
      CHECK(must(run(stage::read_text(external_client.tree(),
                                      Location::parse("$BB_JOB/open/" + name)))) == "open/" + name);
    CHECK(must(run(stage::read_text(external_client.tree(),
                                    Location::parse("$BB_JOB/open/moved")))) == "moved");
    for (const char* path : {"$BB_JOB/open/secret", "$BB_JOB/private/file"}) {
      CHECK(run(stage::read_text(external_client.tree(), Location::parse(path))).code() == EACCES);
      const InodeId inode = inode_of(path);
      CHECK(send(external_client, metadata::Locate{inode, 0, kMiB}, metadata::shard_of(inode)) ==
            EACCES);
      CHECK(send(external_client, store::Read{{extent_of(path)}}) == ESTALE);
    }
    restart(0);
    must(external_client.join(membership()));
    clock.pass(60s);
  }
  std::string listed;
  for (const stage::Entry& entry :
       must(run(must(run(external_client.tree().scan(Location::parse("$BB_JOB/open"))))->next())))
    listed += entry.name + " ";
  CHECK(listed == "moved public shared ");
}

TEST_CASE_METHOD(SharedBuffer, "A colleague changes what the modes allow, and nothing else") {
  PersistentClient& external_client = admit_client(true, Credentials{kColleague});
  stage::FileSystem& tree = external_client.tree();
  must(run(stage::make_directories(tree, Location::parse("$BB_JOB/sticky/own"))));
  must(run(stage::write_new(tree, Location::parse("$BB_JOB/sticky/own/file"), bytes_of("own"))));
  must(run(tree.rename(Location::parse("$BB_JOB/sticky/own"), Location::parse("$BB_JOB/own"))));
  must(run(must(run(tree.open(Location::parse("$BB_JOB/open/shared"), stage::OpenMode::kUpdate)))
               ->write(0, bytes_of("OPEN"))));
  CHECK(must(run(stage::read_text(tree, Location::parse("$BB_JOB/own/file")))) == "own");

  CHECK(run(stage::write_new(tree, Location::parse("$BB_JOB/open/new"), {})).code() == EACCES);
  CHECK(run(tree.remove(Location::parse("$BB_JOB/open/shared"))).code() == EACCES);
  CHECK(run(tree.remove(Location::parse("$BB_JOB/sticky/file"))).code() == EPERM);
  const InodeId theirs = inode_of("$BB_JOB/open/public");
  const InodeId own = inode_of("$BB_JOB/own/file");
  const NodeId their_shard = metadata::shard_of(theirs);
  const NodeId own_shard = metadata::shard_of(own);
  CHECK(send(external_client, metadata::SetAttributes{.inode = theirs, .permissions = 0666},
             their_shard) == EPERM);
  CHECK(send(external_client, metadata::SetAttributes{.inode = theirs, .size = 0}, their_shard) ==
        EACCES);
  CHECK(send(external_client, metadata::SetAttributes{.inode = own, .uid = 0}, own_shard) == EPERM);
  CHECK(send(external_client,
             metadata::SetAttributes{.inode = own, .source = metadata::Source{"/etc/shadow"}},
             own_shard) == EPERM);
  CHECK(send(external_client, metadata::Commit{{metadata::SwapLinks{theirs, 1, 0}}}, their_shard) ==
        EPERM);
  CHECK(send(external_client, metadata::Publish{own, 0, {extent_of("$BB_JOB/open/secret")}},
             own_shard) == EACCES);
  CHECK(send(external_client, store::Release{{extent_of("$BB_JOB/open/public")}}) == EACCES);
  CHECK(send(external_client, metadata::SetOpenReference{theirs, NodeId{1}}, their_shard) == EPERM);
  CHECK(send(external_client, metadata::CreateBatch{metadata::kFilesRoot}) == EPERM);
  for (const std::string name : {"open/public", "open/secret", "sticky/file"})
    CHECK(must(get(1, "$BB_JOB/" + name)) == name);
  CHECK(must(get(1, "$BB_JOB/open/shared")) == "OPEN/shared");
}

TEST_CASE_METHOD(SharedBuffer,
                 "No external client can have a member stage, and a reader changes nothing") {
  PersistentClient& reader = admit_client(false);
  CHECK(must(run(stage::read_text(reader.tree(), Location::parse("$BB_JOB/open/secret")))) ==
        "open/secret");
  CHECK(run(reader.tree().remove(Location::parse("$BB_JOB/open/secret"))).code() == EROFS);
  CHECK(send(reader, store::Release{{extent_of("$BB_JOB/open/secret")}}) == EROFS);
  const stage::WorkItem theft{
      stage::WorkItem::Work::kFiles,
      {{Location::parse("$BB_JOB/open/secret"), Location::parse(pfs / "stolen")}}};
  CHECK(send(admit_client(), theft) == EPERM);
  CHECK(pfs.list("").empty());
}

TEST_CASE(
    "An external client that has left holds nothing up, leaves no bytes, and can do no more") {
  PersistentBuffer buffer;
  PersistentClient& external_client = buffer.admit_client();
  buffer.begin_file(external_client, "file", "unsent");
  buffer.list.external_clients.clear();
  buffer.admit(buffer.list);
  const Instant left = buffer.clock.now();
  CHECK(must(buffer.get(0, "$BB_JOB/file")).empty());
  CHECK(buffer.clock.now() - left < 1s);
  CHECK(buffer.run(external_client.tree().make_directory(Location::parse("$BB_JOB/late"))).code() ==
        EIO);
  CHECK(buffer.used_bytes() == 0);
}

TEST_CASE("An external client that leaves while its request waits gets no lease") {
  PersistentBuffer buffer;
  PersistentClient& reader = buffer.admit_client();
  PersistentClient& writer = buffer.admit_client();
  must(buffer.run(reader.mount().names.get_attributes(metadata::kFilesRoot)));
  buffer.transports.front().set_receiver([](ByteView /*frame*/) {});
  buffer.clock.after(1s, [&] { buffer.admit({buffer.list.newest}); });
  const metadata::Create create{
      .directory = metadata::kFilesRoot, .name = "f", .mode = S_IFREG, .open = true};
  CHECK(buffer.run(writer.mount().names.create(create)).code() == EIO);
  CHECK(buffer.get(0, "$BB_JOB/f").code() == ENOENT);
}

TEST_CASE("An external client is served once it is admitted, and only with its own key") {
  PersistentBuffer buffer;
  PersistentClient& early = buffer.make_client();
  buffer.clock.after(100ms, [&] { buffer.admit(buffer.list); });
  const Instant asked = buffer.clock.now();
  must(buffer.run(early.reach()));
  CHECK(buffer.clock.now() - asked < 1s);

  PersistentClient& impostor = buffer.make_client(false);
  buffer.admit(buffer.list);
  CHECK(buffer.run(impostor.reach()).code() == EIO);
}

}  // namespace
}  // namespace cistern::worker::external_clients
