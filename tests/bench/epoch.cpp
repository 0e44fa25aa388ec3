// Opens, reads and closes COUNT files in shuffled order, and prints the seconds that it took:
// epoch_bench DIRECTORY COUNT
//
// They are named as tests/bench/lib.sh makes them, and have at most 1 MiB.
#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <random>
#include <string>
#include <vector>

int main(int argc, char** argv) {
  if (argc != 3 || ::chdir(argv[1]) != 0) return 2;
  std::vector<std::string> names(std::strtoul(argv[2], nullptr, 10));
  for (size_t index = 0; index < names.size(); ++index)
    names[index] = std::to_string(index / 1000) + "/" + std::to_string(index);
  std::ranges::shuffle(names, std::mt19937(std::random_device()()));

  std::vector<char> bytes(1 << 20);
  const auto began = std::chrono::steady_clock::now();
  for (const std::string& name : names) {
    const int file = ::open(name.c_str(), O_RDONLY);
    if (file < 0 || ::read(file, bytes.data(), bytes.size()) <= 0) {
      std::perror(name.c_str());
      return 1;
    }
    ::close(file);
  }
  std::printf("%f\n",
              std::chrono::duration<double>(std::chrono::steady_clock::now() - began).count());
}
