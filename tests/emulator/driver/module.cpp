// Modules and launches. An image supplies only names: the code that runs was compiled for the host.
#include "module.h"

#include <cstring>
#include <set>
#include <string_view>

#include "../device/grid.h"
#include "stream.h"

namespace emulator {
namespace {

struct FatbinHeader {
    uint32_t magic;
    uint16_t version, header_bytes;
    uint64_t payload_bytes;
};

constexpr uint32_t FATBIN_MAGIC = 0xBA55ED50;

struct Module {
    Context *context = nullptr;
    std::set<std::string> names;
};

struct Function {
    Context *context;
    const Kernel *kernel;
};

// Aligned for any struct that a kernel may take.
struct alignas(64) ArgumentChunk {
    char bytes[64];
};

auto &modules = *new HandleTable<CUmodule, Module>;
auto &functions = *new HandleTable<CUfunction, Function>;

void collect_names(std::string_view image, std::string_view prefix, char terminator,
                   std::set<std::string> &names) {
    for (size_t at = image.find(prefix); at != std::string_view::npos;
         at = image.find(prefix, at)) {
        at += prefix.size();
        names.emplace(image.substr(at, image.find(terminator, at) - at));
    }
}

bool within(uint3 shape, uint3 limit) {
    return shape.x > 0 && shape.y > 0 && shape.z > 0 && shape.x <= limit.x && shape.y <= limit.y &&
           shape.z <= limit.z;
}

bool within_limits(const Launch &launch) {
    unsigned threads = launch.block.x * launch.block.y * launch.block.z;
    return within(launch.grid, {MAX_GRID_X, MAX_GRID_YZ, MAX_GRID_YZ}) &&
           within(launch.block, {MAX_BLOCK_THREADS, MAX_BLOCK_THREADS, MAX_BLOCK_Z}) &&
           threads <= MAX_BLOCK_THREADS && threads <= launch.kernel->max_threads;
}

Work kernel_work(const Launch &launch, const void *arguments) {
    size_t bytes = launch.kernel->argument_bytes;
    std::vector<ArgumentChunk> copy(bytes / sizeof(ArgumentChunk) + 1);
    std::memcpy(copy.data(), arguments, bytes);
    return [launch, copy = std::move(copy)] {
        Outcome outcome = run_grid(launch, copy.data());
        if (outcome.error != CUDA_SUCCESS)
            report_fault(contexts[launch.device], outcome.error, outcome.message);
    };
}

} // namespace

// Kernels register while the library loads, perhaps before this file's globals exist.
std::map<std::string, const Kernel *> &compiled_kernels() {
    static auto &kernels = *new std::map<std::string, const Kernel *>;
    return kernels;
}

Kernel::Kernel(const char *name, Function function, Caller caller, size_t argument_bytes,
               unsigned max_threads) noexcept
    : name(name), function(function), caller(caller), argument_bytes(argument_bytes),
      max_threads(max_threads) {
    compiled_kernels()[name] = this;
}

} // namespace emulator

using namespace emulator;

CUresult cuModuleLoadData(CUmodule *handle, const void *image) {
    ENTER_DRIVER();
    auto module = std::make_shared<Module>();
    TRY(current_context(module->context));
    FatbinHeader header;
    REQUIRE(image && to_address(image) % alignof(FatbinHeader) == 0, CUDA_ERROR_INVALID_VALUE);
    std::memcpy(&header, image, sizeof header);
    REQUIRE(header.magic == FATBIN_MAGIC, CUDA_ERROR_INVALID_IMAGE);
    std::string_view payload(static_cast<const char *>(image) + header.header_bytes,
                             header.payload_bytes);
    collect_names(payload, ".text.", '\0', module->names); // sections of a cubin
    collect_names(payload, ".entry ", '(', module->names); // PTX
    *handle = modules.add(module);
    return CUDA_SUCCESS;
}

CUresult cuModuleGetFunction(CUfunction *handle, CUmodule module_handle, const char *name) {
    ENTER_DRIVER();
    Context *context = nullptr;
    std::shared_ptr<Module> module;
    TRY(current_context(context));
    TRY(modules.find(module_handle, module));
    REQUIRE(module->context == context, CUDA_ERROR_INVALID_HANDLE);
    auto found = compiled_kernels().find(name);
    REQUIRE(module->names.count(name) > 0 && found != compiled_kernels().end(),
            CUDA_ERROR_NOT_FOUND);
    *handle = functions.add(std::make_shared<Function>(Function{context, found->second}));
    return CUDA_SUCCESS;
}

CUresult cuLaunchKernel(CUfunction handle, unsigned grid_x, unsigned grid_y, unsigned grid_z,
                        unsigned block_x, unsigned block_y, unsigned block_z, unsigned shared_bytes,
                        CUstream stream_handle, void **parameters, void **extra) {
    ENTER_DRIVER();
    Context *context = nullptr;
    std::shared_ptr<Function> function;
    StreamPtr stream;
    TRY(current_context(context));
    TRY(functions.find(handle, function));
    TRY(find_stream(stream_handle, stream));
    REQUIRE(function->context == context && &stream->context == context, CUDA_ERROR_INVALID_HANDLE);
    REQUIRE(shared_bytes == 0 && !extra, CUDA_ERROR_NOT_SUPPORTED);
    Launch launch{
        function->kernel, context->device, {grid_x, grid_y, grid_z}, {block_x, block_y, block_z}};
    REQUIRE(within_limits(launch) && parameters && parameters[0], CUDA_ERROR_INVALID_VALUE);
    controls.launches[launch.kernel->name]++;
    Work work = kernel_work(launch, parameters[0]);
    submit(stream, {std::move(work), Timing::when_awaited, {}});
    return CUDA_SUCCESS;
}
