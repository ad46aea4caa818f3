// The binary interface of DLPack 1.3, as far as simtops uses it.
#pragma once

#include <stdint.h>

enum { DL_MAJOR = 1, DL_MINOR = 3 };
enum { DL_CPU = 1, DL_CUDA = 2, DL_CUDA_HOST = 3, DL_CUDA_MANAGED = 13 };
enum { DL_INT = 0, DL_UINT = 1, DL_FLOAT = 2, DL_BFLOAT = 4, DL_COMPLEX = 5, DL_BOOL = 6 };
enum { DL_READ_ONLY = 1, DL_COPIED = 2 };

typedef struct {
    uint32_t major, minor;
} DLVersion;

typedef struct {
    uint8_t code, bits;
    uint16_t lanes;
} DLType;

typedef struct {
    void *data;
    int32_t device_type, device_id;
    int32_t ndim;
    DLType type;
    int64_t *shape;
    int64_t *strides; // in elements; NULL means C order
    uint64_t byte_offset;
} DLTensor;

// In a capsule named "dltensor".
typedef struct DLUnversioned {
    DLTensor tensor;
    void *context;
    void (*deleter)(struct DLUnversioned *self);
} DLUnversioned;

// In a capsule named "dltensor_versioned".
typedef struct DLManaged {
    DLVersion version;
    void *context;
    void (*deleter)(struct DLManaged *self);
    uint64_t flags;
    DLTensor tensor;
} DLManaged;

// In a capsule named "dlpack_exchange_api". Each function returns 0, or -1 on failure.
typedef struct DLExchange {
    DLVersion version;
    const struct DLExchange *older;
    int (*allocate)(DLTensor *prototype, DLManaged **out, void *context,
                    void (*set_error)(void *context, const char *kind, const char *message));
    int (*from_object)(void *object, DLManaged **out);
    int (*to_object)(DLManaged *tensor, void **object);
    int (*borrow_from_object)(void *object, DLTensor *out);
    int (*current_stream)(int32_t device_type, int32_t device_id, void **stream);
} DLExchange;
