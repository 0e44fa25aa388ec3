#include "libckpt/python/handle.hpp"

#include <algorithm>

#include "libckpt/python/python_group.hpp"

namespace cistern::ckpt::python {
namespace {

namespace py = pybind11;

/// The Python package passes only contiguous buffers.
ByteSpan memory_of(const py::buffer& buffer) {
  const py::buffer_info info = buffer.request();
  return {static_cast<std::byte*>(info.ptr), static_cast<size_t>(info.size * info.itemsize)};
}

Result<Region> region_of(const std::string& name, const Geometry& geometry, ByteSpan memory) {
  const auto& [type, shape, offset, count] = geometry;
  const auto* element = std::ranges::find(kElementTypes, type, &ElementType::name);
  if (element == kElementTypes.end()) {
    return fail(EINVAL,
                "its dtype, {}, is not supported; use bool, or an integer, float or "
                "complex one of up to 64 bits a number, in this machine's byte order",
                type);
  }
  if (count.size() > kMaxDimensions)
    return fail(EINVAL, "it has more than {} dimensions", kMaxDimensions);
  const auto index = static_cast<uint32_t>(element - kElementTypes.begin());
  return Region{{name, index, shape, {offset, count}}, memory.data()};
}

/// An invalid array is recorded as refused, so that the collective call fails on every rank.
Regions regions_of(const Arrays& arrays) {
  Regions regions;
  for (const auto& [name, entry] : arrays) {
    const auto* array = std::get_if<1>(&entry);
    const auto region = array != nullptr ? region_of(name, array->first, memory_of(array->second))
                                         : Error{EINVAL, std::get<0>(entry)};
    if (region) {
      std::ignore = regions.protect(*region);
    } else {
      regions.refuse(name, region.error());
    }
  }
  return regions;
}

Result<PartFile> part_of(const OrReason<PartSource>& source) {
  if (const auto* reason = std::get_if<0>(&source)) return Error{EINVAL, *reason};
  const PartSource& given = std::get<1>(source);
  const auto copy = [&fill = std::get<2>(given)](uint64_t offset, ByteSpan into) -> Status {
    const py::gil_scoped_acquire gil;
    try {
      fill(offset, py::memoryview::from_memory(into.data(), std::ssize(into)));
      return kDone;
    } catch (const py::error_already_set& raised) {
      return fail(EIO, "the tensors could not be copied: {}", raised.what());
    }
  };
  return PartFile{std::get<0>(given), std::get<1>(given), copy};
}

}  // namespace

template <class Body>
auto Handle::call(Body body) {
  if (process_ != ::getpid()) {
    throw Failure(fail(EINVAL, "a forked process cannot use its parent's checkpoint"));
  }
  if (caller_ == std::this_thread::get_id()) {
    throw Failure(fail(EDEADLK,
                       "a signal handler cannot use the checkpoint, whose call it has interrupted; "
                       "ask should_stop() between steps instead"));
  }
  const py::gil_scoped_release others_run;
  const std::scoped_lock lock(lock_);
  caller_ = std::this_thread::get_id();
  const std::shared_ptr<void> leave(nullptr,
                                    [this](void* /*nothing*/) { caller_ = std::thread::id(); });
  if (!checkpoint_) throw Failure(fail(EBADF, "the checkpoint is closed"));
  return value_of(body(*checkpoint_));
}

Handle::Handle(py::object group, const std::string& name, std::string options,
               const std::string& destination, bool has_arena) {
  std::unique_ptr<Group> ranks = make_python_group(std::move(group));
  rank_ = ranks->rank();
  // A model's share is often far more than libckpt's usual limit.
  if (!has_arena)
    options += fmt::format(" arena={}MiB",
                           std::max(memory_to_spare(ranks->ranks_on_node()) / kMiB, uint64_t{1}));
  const py::gil_scoped_release others_run;
  checkpoint_ =
      value_of(Checkpoint::open(std::move(ranks), [&](std::optional<CheckpointPolicy> policy) {
        if (!destination.empty())
          policy.emplace(policy.value_or(CheckpointPolicy{})).destination =
              Location::parse(destination);
        return read_options(name, options, policy);
      }));
}

/// A forked child leaks the checkpoint: it has none of the threads, and must not release its
/// parent's destination lock.
Handle::~Handle() {
  if (process_ != ::getpid()) std::ignore = checkpoint_.release();
}

std::string Handle::directory() {
  return call([](Checkpoint& checkpoint) {
    return Result(checkpoint.checkpoint_set().directory().text());
  });
}

void Handle::save(int64_t version, Arrays arrays, bool deferred) {
  Regions regions = regions_of(arrays);
  call([&](Checkpoint& checkpoint) {
    checkpoint.regions() = std::move(regions);
    Status saved = deferred ? checkpoint.save_deferred(version) : checkpoint.save(version);
    if (deferred) deferred_arrays_.swap(arrays);
    return saved;
  });
}

std::optional<int64_t> Handle::restore(std::optional<int64_t> version, const Arrays& arrays) {
  Regions regions = regions_of(arrays);
  return call([&](Checkpoint& checkpoint) {
    checkpoint.regions() = std::move(regions);
    return checkpoint.restore(version);
  });
}

std::optional<Contents> Handle::describe(std::optional<int64_t> version) {
  return call([&](Checkpoint& checkpoint) -> Result<std::optional<Contents>> {
    TRY_LET(candidate, checkpoint.peek(version));
    if (candidate == nullptr) return std::optional<Contents>();
    const Manifest& manifest = candidate->manifest;
    std::map<std::string, Geometry> arrays;
    for (const SavedRegion& saved : manifest.regions) {
      TRY_LET(layout, layout_of(saved, rank_));
      arrays[saved.name] = {saved.type, saved.shape, layout.block.offset, layout.block.count};
    }
    return std::optional(Contents{manifest.version, manifest.kind, std::move(arrays)});
  });
}

void Handle::reserve(uint64_t bytes) {
  call([&](Checkpoint& checkpoint) -> Status {
    checkpoint.warm_up(bytes);
    return kDone;
  });
}

void Handle::wait(int level) {
  Arrays released;
  call([&](Checkpoint& checkpoint) {
    released.swap(deferred_arrays_);
    return checkpoint.wait(static_cast<Level>(level));
  });
}

bool Handle::should_save() {
  return call([](Checkpoint& checkpoint) { return checkpoint.should_save(kDone); });
}

bool Handle::should_stop() {
  return call([](Checkpoint& checkpoint) { return checkpoint.should_stop(kDone); });
}

void Handle::save_tensors(int64_t version, const OrReason<PartSource>& source) {
  call([&](Checkpoint& checkpoint) { return checkpoint.save_tensors(part_of(source), version); });
}

void Handle::add_index(const std::string& name, const py::bytes& contents) {
  std::string index = contents;
  call([&](Checkpoint& checkpoint) { return checkpoint.add_index(name, std::move(index)); });
}

std::unique_ptr<Found> Handle::find_tensors(std::optional<int64_t> version) {
  auto candidate = call([&](Checkpoint& checkpoint) { return checkpoint.find_tensors(version); });
  return candidate ? std::make_unique<Found>(Found{std::move(*candidate)}) : nullptr;
}

void Handle::read(Found& found, const std::string& name, uint64_t offset, const py::buffer& into) {
  const ByteSpan memory = memory_of(into);
  call([&](Checkpoint& checkpoint) -> Status {
    if (!found.reader || found.name != name) {
      TRY_LET(reader, checkpoint.reader_of(found.candidate, name));
      found.reader = std::move(reader);
      found.name = name;
    }
    return found.reader->read(offset, memory);
  });
}

void Handle::note_loaded(const Found& found, uint64_t bytes) {
  call([&](Checkpoint& checkpoint) -> Status {
    checkpoint.note_loaded(found.candidate, bytes);
    return kDone;
  });
}

void Handle::close(bool collective) {
  if (process_ != ::getpid() || !checkpoint_) return;
  Arrays released;
  std::unique_ptr<Checkpoint> closing;
  call([&](Checkpoint& checkpoint) {
    released.swap(deferred_arrays_);
    closing = std::move(checkpoint_);
    return collective ? checkpoint.close() : checkpoint.await_stored();
  });
}

}  // namespace cistern::ckpt::python
