#include "libckpt/python/python_group.hpp"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <map>

namespace cistern::ckpt {
namespace {

namespace py = pybind11;

py::bytes to_python(ByteView bytes) { return text_of(bytes); }

Bytes from_python(py::handle bytes) { return copy_of(bytes_of(bytes.cast<std::string_view>())); }

class PythonGroup final : public Group {
 public:
  explicit PythonGroup(py::object carrier)
      : carrier_(std::move(carrier)),
        rank_(carrier_.attr("rank").cast<uint32_t>()),
        size_(carrier_.attr("size").cast<uint32_t>()),
        ranks_on_node_(count_ranks_on_node()) {}
  PythonGroup(const PythonGroup&) = delete;
  PythonGroup& operator=(const PythonGroup&) = delete;
  // NOLINTNEXTLINE(bugprone-exception-escape): the thread has had the GIL before.
  ~PythonGroup() override {
    const py::gil_scoped_acquire gil;
    carrier_.release().dec_ref();
  }

  [[nodiscard]] uint32_t rank() const override { return rank_; }
  [[nodiscard]] uint32_t size() const override { return size_; }
  [[nodiscard]] uint32_t ranks_on_node() const override { return ranks_on_node_; }

  void maximize(std::span<int64_t> values) override {
    std::vector<int64_t> theirs(values.size());
    for (const Bytes& bytes : gather(std::as_bytes(values))) {
      take(bytes, theirs);
      std::ranges::transform(values, theirs, values.begin(), std::ranges::max);
    }
    take(from_rank_0(std::as_bytes(values)), values);
  }

  void broadcast(Bytes& bytes, uint32_t from) override {
    if (from != 0) {
      std::vector<Bytes> all = gather(rank_ == from ? ByteView(bytes) : ByteView());
      if (rank_ == 0) bytes = std::move(all.at(from));
    }
    bytes = from_rank_0(bytes);
  }

  std::vector<Bytes> gather(ByteView bytes) override {
    const py::gil_scoped_acquire gil;
    std::vector<Bytes> all;
    for (const py::handle each : carrier_.attr("gather")(to_python(bytes)))
      all.push_back(from_python(each));
    return all;
  }

 private:
  static void take(ByteView bytes, std::span<int64_t> into) {
    if (bytes.size() != into.size_bytes())
      throw std::runtime_error("the ranks are not in the same call; do two threads make calls?");
    copy_bytes(bytes, std::as_writable_bytes(into));
  }

  Bytes from_rank_0(ByteView bytes) {
    const py::gil_scoped_acquire gil;
    return from_python(carrier_.attr("broadcast")(to_python(bytes)));
  }

  /// Counts the ranks on the node that has the most, which errs towards a smaller arena.
  uint32_t count_ranks_on_node() {
    std::array<char, 256> host{};
    ::gethostname(host.data(), host.size() - 1);
    std::map<std::string, int64_t> ranks_on;
    std::array<int64_t, 1> most{};
    for (const Bytes& name : PythonGroup::gather(bytes_of(host.data())))
      most[0] = std::max(most[0], ++ranks_on[std::string(text_of(name))]);
    take(from_rank_0(std::as_bytes(std::span(most))), most);
    return static_cast<uint32_t>(most[0]);
  }

  py::object carrier_;
  uint32_t rank_;
  uint32_t size_;
  uint32_t ranks_on_node_;
};

}  // namespace

std::unique_ptr<Group> make_python_group(py::object carrier) {
  return std::make_unique<PythonGroup>(std::move(carrier));
}

}  // namespace cistern::ckpt
