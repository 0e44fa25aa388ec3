// A job's worker as a guest of a persistent buffer.
#include "bbd/worker/guest.hpp"

#include <sys/stat.h>

#include <catch2/catch.hpp>

#include "bbd/fabric/guest_key.hpp"
#include "tests/fakes/fake_buffer.hpp"

namespace cistern::worker::guests {
namespace {

using fakes::must;
using fakes::pattern;

struct Host : fakes::FakeBuffer {
  explicit Host(uint32_t nodes = 2, const std::string& settings = "")
      : FakeBuffer(nodes, "#BB buffer capacity=16MiB " + settings) {}

  /// The members have yet to hear of it.
  Guest& arrive(bool with_its_key = true) {
    fakes::FakeTransport& transport = transports.emplace_back(network);
    list.newest = NodeId{raw(list.newest) + 1};
    list.guests.push_back({list.newest, transport.address(), {9, 0}, true});
    const Pass pass{list.newest, transport.address(),
                    fabric::guest_key(assignment(0).key, with_its_key ? list.newest : kNoGuest)};
    const Visit visit{.bytes_per_node = 8 * kMiB, .membership = membership()};
    Guest& guest = guests.emplace_back(clock, transport, visit, pass, Owner{}, "/mount", true);
    must(guest.join(membership()));
    return guest;
  }
  Guest& let_in() {
    Guest& guest = arrive();
    admit(list);
    return guest;
  }
  /// It is left open, with writes that its shard has not heard of.
  InodeId begin_file(Guest& guest, const std::string& name, const std::string& bytes) {
    const meta::Create create{
        .directory = meta::kFilesRoot, .name = name, .mode = S_IFREG | 0644, .open = true};
    const InodeId inode = must(run(guest.mount().names.create(create))).inode;
    must(run(guest.mount().contents.write(inode, 0, bytes_of(bytes))));
    return inode;
  }

  GuestList list;
  std::deque<fakes::FakeTransport> transports;
  std::deque<Guest> guests;
};

TEST_CASE("A guest fills all of a buffer, and another reads it") {
  Host host;
  stage::Tree& tree = host.let_in().tree();
  const std::string bytes = pattern(13 * kMiB, 1);
  must(host.run(stage::make_directories(tree, "$BB_JOB/a/b")));
  must(host.run(stage::write_new(tree, "$BB_JOB/a/b/file", bytes_of(bytes))));
  must(host.run(tree.rename("$BB_JOB/a/b", "$BB_JOB/b")));
  CHECK((must(host.run(stage::read_text(host.let_in().tree(), "$BB_JOB/b/file"))) == bytes));
  CHECK(host.run(stage::write_new(tree, "$BB_JOB/more", bytes_of(bytes))).code() == ENOSPC);
}

TEST_CASE("A guest's writes are recalled, also by a member that has restarted") {
  Host host;
  Guest& guest = host.let_in();
  const InodeId inode = host.begin_file(guest, "file", "one");
  CHECK(must(host.get(1, "$BB_JOB/file")) == "one");
  must(host.run(guest.mount().names.remove({meta::kFilesRoot, "file"}, fs::Removing::kFile)));
  host.restart(0);
  must(guest.join(host.membership()));
  host.clock.pass(5s);
  std::string text(3, '\0');
  must(host.run(guest.mount().contents.read(inode, 0, std::as_writable_bytes(std::span(text)))));
  CHECK(text == "one");
}

TEST_CASE("A guest makes, writes and syncs a new file while a mirrored buffer loses a node") {
  Host host(3, "protection=mirror");
  Guest& guest = host.let_in();
  must(host.run(stage::write_new(guest.tree(), "$BB_JOB/before", bytes_of("before"))));
  host.clock.pass(1s);
  // The one that has the new file's name, or the one that takes the guest's bytes.
  const uint32_t lost = GENERATE(0U, 1U, 2U);
  host.transport(lost).close();
  struct Job {
    static Task<> write(fs::View& mount, Status& outcome) { outcome = co_await write_file(mount); }
    static Async<> write_file(fs::View& mount) {
      const meta::Create create{
          .directory = meta::kFilesRoot, .name = "after", .mode = S_IFREG | 0644, .open = true};
      CO_TRY_LET(made, co_await mount.names.create(create));
      CO_TRY(co_await mount.contents.write(made.inode, 0, bytes_of("after")));
      co_return co_await mount.contents.sync(made.inode);
    }
  };
  Status outcome = fail(EINPROGRESS);
  detach(Job::write(guest.mount(), outcome));
  host.clock.pass(500ms);
  host.fail_over(lost);
  must(guest.join(host.membership()));
  host.clock.pass(20s);
  must(outcome);
  CHECK(must(host.get((lost + 1) % 3, "$BB_JOB/after")) == "after");
}

TEST_CASE("A guest that has left holds nothing up, leaves no bytes, and can do no more") {
  Host host;
  Guest& guest = host.let_in();
  host.begin_file(guest, "file", "unsent");
  host.list.guests.clear();
  host.admit(host.list);
  const Instant left = host.clock.now();
  CHECK(must(host.get(0, "$BB_JOB/file")).empty());
  CHECK(host.clock.now() - left < 1s);
  CHECK(host.run(guest.tree().make_directory("$BB_JOB/late")).code() == EIO);
  CHECK(host.used_bytes() == 0);
}

TEST_CASE("A guest that leaves while its request waits gets no lease") {
  Host host;
  Guest& reader = host.let_in();
  Guest& writer = host.let_in();
  must(host.run(reader.mount().names.get_attributes(meta::kFilesRoot)));
  host.transports.front().set_receiver([](ByteView /*frame*/) {});
  host.clock.after(1s, [&] { host.admit({host.list.newest}); });
  const meta::Create create{
      .directory = meta::kFilesRoot, .name = "f", .mode = S_IFREG, .open = true};
  CHECK(host.run(writer.mount().names.create(create)).code() == EIO);
  CHECK(host.get(0, "$BB_JOB/f").code() == ENOENT);
}

TEST_CASE("A guest is served once the members have heard of it, and only with its own key") {
  Host host;
  Guest& early = host.arrive();
  host.clock.after(100ms, [&] { host.admit(host.list); });
  const Instant asked = host.clock.now();
  must(host.run(early.reach()));
  CHECK(host.clock.now() - asked < 1s);

  Guest& impostor = host.arrive(false);
  host.admit(host.list);
  CHECK(host.run(impostor.reach()).code() == EIO);
}

}  // namespace
}  // namespace cistern::worker::guests
