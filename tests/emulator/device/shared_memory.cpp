#include "shared_memory.h"

#include <cstdio>
#include <cstdlib>
#include <dlfcn.h>
#include <elf.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>
#include <vector>

#include "random.h"

// Defined by the linker.
extern "C" __attribute__((visibility("hidden"))) char shared_memory_begin[], shared_memory_end[],
    image_begin[] asm("__ehdr_start"), dynamic_section[] asm("_DYNAMIC");

namespace emulator {
namespace {

Range shared_section() {
    uintptr_t begin = to_address(shared_memory_begin);
    return {begin, to_address(shared_memory_end) - begin};
}

void collect_variables(const char *file, std::vector<Range> &found) {
    const auto *header = reinterpret_cast<const Elf64_Ehdr *>(file);
    const auto *sections = reinterpret_cast<const Elf64_Shdr *>(file + header->e_shoff);
    for (unsigned i = 0; i < header->e_shnum; i++) {
        if (sections[i].sh_type != SHT_SYMTAB)
            continue;
        const auto *symbols = reinterpret_cast<const Elf64_Sym *>(file + sections[i].sh_offset);
        for (size_t k = 0; k < sections[i].sh_size / sizeof *symbols; k++) {
            Range variable{to_address(image_begin) + symbols[k].st_value, symbols[k].st_size};
            if (variable.bytes > 0 && shared_section().holds(variable.begin, variable.bytes))
                found.push_back(variable);
        }
    }
}

// Only the symbol table knows their sizes, and it is not loaded with the library.
std::vector<Range> read_variables() noexcept {
    Dl_info library;
    int descriptor = dladdr(image_begin, &library) ? open(library.dli_fname, O_RDONLY) : -1;
    size_t bytes = lseek(descriptor, 0, SEEK_END);
    void *file = mmap(nullptr, bytes, PROT_READ, MAP_PRIVATE, descriptor, 0);
    if (file == MAP_FAILED) {
        std::perror("emulator: reading its own symbols");
        std::abort();
    }
    std::vector<Range> found;
    collect_variables(static_cast<const char *>(file), found);
    munmap(file, bytes);
    close(descriptor);
    return found;
}

const auto &variables = *new std::vector<Range>(read_variables());
auto &in_use = *new std::vector<Range>;

} // namespace

Range use_shared_variable(uintptr_t address) {
    if (!shared_section().holds(address, 1))
        return {};
    for (Range variable : in_use)
        if (variable.holds(address, 1))
            return variable;
    for (Range variable : variables) {
        if (variable.holds(address, 1)) {
            fill_with_garbage(to_pointer(variable.begin), variable.bytes);
            in_use.push_back(variable);
            return variable;
        }
    }
    return {};
}

void spoil_shared_memory() {
    for (Range variable : in_use)
        fill_with_garbage(to_pointer(variable.begin), variable.bytes);
}

void forget_shared_memory() { in_use.clear(); }

// The linker puts writable data after the dynamic section.
Range read_only_image() {
    uintptr_t begin = to_address(image_begin);
    return {begin, to_address(dynamic_section) - begin};
}

} // namespace emulator
