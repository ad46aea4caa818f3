// What every entry point shares: the lock, the contexts, and the way errors are reported.
//
// Globals that own memory are made with `new` and never destroyed, because Python frees arrays
// while the process exits. Errors are return values, because a preloaded AddressSanitizer cannot
// pass exceptions on in a program that was not linked with the C++ library.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "../device/cuda_api.h"
#include "../device/range.h"

#define EXPORT extern "C" __attribute__((visibility("default")))

#define TRY(call)                                                                                  \
    do {                                                                                           \
        if (CUresult try_error = (call); try_error != CUDA_SUCCESS)                                \
            return try_error;                                                                      \
    } while (false)

#define REQUIRE(condition, error) TRY((condition) ? CUDA_SUCCESS : (error))

// Opens an entry point, and holds the lock until it returns.
#define ENTER_DRIVER()                                                                             \
    const emulator::DriverCall driver_call(__func__);                                              \
    TRY(driver_call.admission)

namespace emulator {

constexpr int DEVICE_COUNT = 2;
constexpr size_t DEFAULT_MEMORY_BYTES = size_t{4} << 30;
constexpr unsigned MAX_BLOCK_THREADS = 1024;
constexpr unsigned MAX_BLOCK_Z = 64;
constexpr unsigned MAX_GRID_X = 0x7FFFFFFF;
constexpr unsigned MAX_GRID_YZ = 65535;

// A device and its primary context, the only kind on offer.
struct Context {
    int device;
    int multiprocessors;
    bool retained = false;
    CUresult sticky_error = CUDA_SUCCESS;
};

// What tests set and read through control.cpp.
struct Controls {
    size_t memory_limit = DEFAULT_MEMORY_BYTES;
    uint64_t calls_until_failure = 0;
    CUresult planned_failure = CUDA_SUCCESS;
    uint64_t failures_injected = 0;
    std::map<std::string, uint64_t, std::less<>> calls, launches;
    std::string last_fault;
};

extern Context contexts[DEVICE_COUNT];
extern Controls &controls;
extern std::mutex driver_lock;

class DriverCall {
  public:
    explicit DriverCall(const char *name);
    DriverCall(const DriverCall &) = delete;
    DriverCall &operator=(const DriverCall &) = delete;
    ~DriverCall();

    CUresult admission;

  private:
    std::unique_lock<std::mutex> lock;
};

inline bool is_device(CUdevice device) { return device >= 0 && device < DEVICE_COUNT; }

// Fails if the calling thread has no context, or a broken one.
CUresult current_context(Context *&context);

// Breaks the context for good, and says why on stderr.
void report_fault(Context &context, CUresult error, const std::string &message);

// Never the same twice, so a destroyed or mistyped handle is always noticed.
uintptr_t next_handle();

template <class Handle, class Object> class HandleTable {
  public:
    Handle add(std::shared_ptr<Object> object) {
        auto handle = static_cast<Handle>(to_pointer(next_handle()));
        objects[handle] = std::move(object);
        return handle;
    }

    CUresult find(Handle handle, std::shared_ptr<Object> &object) const {
        auto found = objects.find(handle);
        REQUIRE(found != objects.end(), CUDA_ERROR_INVALID_HANDLE);
        object = found->second;
        return CUDA_SUCCESS;
    }

    CUresult remove(Handle handle) {
        return objects.erase(handle) ? CUDA_SUCCESS : CUDA_ERROR_INVALID_HANDLE;
    }

    size_t size() const { return objects.size(); }

  private:
    std::map<Handle, std::shared_ptr<Object>> objects;
};

} // namespace emulator
