// The storage engine of one member: the worker's layers, wired together from the bottom up.
//
// The engine has no logic of its own beyond the order in which its layers recover, enter an epoch
// and stop. It sees the world only through the clock, pool, disk and transport that it is given, so
// the unit tests and the simulator run it over fakes.
#pragma once

#include "bbd/worker/access/authoriser.hpp"
#include "bbd/worker/checkpoint/committer.hpp"
#include "bbd/worker/checkpoint/ingest.hpp"
#include "bbd/worker/client/client_layer.hpp"
#include "bbd/worker/metadata/metadata_server.hpp"
#include "bbd/worker/replication/data_server.hpp"
#include "bbd/worker/staging/job_staging.hpp"

namespace cistern::worker {

/// Each Member owns one.
class Engine final {
 public:
  /// `mount_point` is where the job sees the buffer.
  Engine(const store::Device& device, fabric::Transport& transport, stage::Backing backing,
         Assignment assignment, const std::string& mount_point, store::RecoveryMode recovery_mode,
         metadata::Limits limits = {});

  /// Reads back what an earlier process left on the device. Blocks. Call it first. ENODEV if the
  /// journals are gone or damaged.
  Status recover();
  /// Enters an epoch, and resumes what an earlier one left unfinished.
  Status join(const Membership& membership);
  /// Sets a persistent buffer's external clients. Call it before the first join, in which a
  /// restarted shard asks them to reclaim their state.
  void admit(const ExternalClientList& external_clients);

  /// Adds the handlers of libckpt's requests. `meter` is told of the ranks' waits, and may be null.
  void serve(Service& applications, report::Meter* meter = nullptr);

  /// Returns once all that this node's applications have handed over is on the devices. Call it at
  /// the job's end on this node.
  Async<> quiesce();
  /// Drains the newest checkpoints, and then the job's files. Only for the leader. If `redirect` is
  /// not empty, all goes under that directory and not to the plan's destinations.
  Task<Outcome> drain(const Location& redirect);

  [[nodiscard]] Usage usage() const;
  /// When each checkpoint was captured, committed and drained. Empty except on the leader.
  [[nodiscard]] const report::SaveLog& saves() const { return committer_.saves(); }

  fabric::Rpc& rpc() { return rpc_; }
  replication::DataServer& data() { return data_; }
  JobStaging& staging() { return staging_; }
  /// The buffer by path, as staging sees it.
  stage::BufferFileSystem& buffer() { return client_.tree(); }
  /// The buffer by inode, as FUSE serves it. The next three calls return parts of this view.
  client::View& mount() { return client_.mount(); }
  client::MetadataClient& client() { return mount().client; }
  client::Names& names() { return mount().names; }
  client::Contents& contents() { return mount().contents; }

 private:
  Assignment assignment_;
  store::RecoveryMode recovery_mode_;
  fabric::Rpc rpc_;
  replication::DataServer data_;
  metadata::MetadataServer metadata_;
  access::Authoriser authoriser_;
  client::ClientLayer client_;
  JobStaging staging_;
  checkpoint::Ingest ingest_;
  checkpoint::Committer committer_;
};

}  // namespace cistern::worker
