// Defines the extension module cistern._core, which binds Handle for Python.
#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include "libckpt/base/options.hpp"
#include "libckpt/python/handle.hpp"

namespace {

namespace py = pybind11;
using cistern::ckpt::python::Failure;
using cistern::ckpt::python::Found;
using cistern::ckpt::python::Handle;

/// Paths are bytes, which need not be UTF-8.
py::object to_text(const std::string& bytes) {
  return py::module_::import("os").attr("fsdecode")(py::bytes(bytes));
}

void translate(std::exception_ptr thrown) {
  try {
    std::rethrow_exception(std::move(thrown));
  } catch (const Failure& failure) {
    const py::object make = py::module_::import("cistern._errors").attr("from_core");
    const py::object error = make(failure.error.code, to_text(failure.error.message));
    PyErr_SetObject(py::type::of(error).ptr(), error.ptr());
  }
}

py::object destination(const std::string& name, const std::string& options) {
  return to_text(cistern::ckpt::python::value_of(cistern::ckpt::read_options(name, options, {}))
                     .checkpoint_set.policy.destination.text());
}

std::map<std::string, uint64_t> sizes_of(const Found& found) {
  std::map<std::string, uint64_t> sizes;
  for (const cistern::ManifestFile& file : found.candidate.manifest.files)
    sizes[file.name] = file.size;
  return sizes;
}

}  // namespace

PYBIND11_MODULE(_core, module) {
  py::register_local_exception_translator(translate);
  module.attr("VERSION") = CISTERN_VERSION;
  module.def("destination", destination);

  py::class_<Found>(module, "Found")
      .def_property_readonly("version",
                             [](const Found& found) { return found.candidate.manifest.version; })
      .def_property_readonly("sizes", sizes_of);

  py::class_<Handle>(module, "Handle")
      .def(py::init<py::object, const std::string&, std::string, const std::string&, bool>())
      .def("directory", [](Handle& handle) { return to_text(handle.directory()); })
      .def("save", &Handle::save)
      .def("restore", &Handle::restore)
      .def("describe", &Handle::describe)
      .def("wait", &Handle::wait)
      .def("should_save", &Handle::should_save)
      .def("should_stop", &Handle::should_stop)
      .def("save_tensors", &Handle::save_tensors)
      .def("add_index", &Handle::add_index)
      .def("find_tensors", &Handle::find_tensors)
      .def("read", &Handle::read)
      .def("note_loaded", &Handle::note_loaded)
      .def("reserve", &Handle::reserve)
      .def("close", &Handle::close);
}
