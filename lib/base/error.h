/* Status codes, and error messages that gather context as they travel up. */
#ifndef FIRN_BASE_ERROR_H
#define FIRN_BASE_ERROR_H

#ifdef __cplusplus
extern "C" {
#endif

#define FIRN_NODISCARD __attribute__((warn_unused_result))
#define FIRN_PRINTF(text, first) __attribute__((format(printf, text, first)))

typedef enum {
    FIRN_OK = 0,
    FIRN_BAD_INPUT, /* a file or an option is wrong */
    FIRN_IO_ERROR,  /* the system refused a read or a write */
    FIRN_NO_MEMORY, /* on the host or on a device */
    FIRN_DEVICE_ERROR,
    FIRN_NUMERIC_ERROR, /* a value that is not finite arose */
    FIRN_ABORTED,       /* the user or the scheduler asked the job to stop */
} firn_status;

enum { FIRN_ERROR_CAPACITY = 8192 };

/* Lives on the caller's stack. One thread at a time may write to it. */
typedef struct {
    char message[FIRN_ERROR_CAPACITY];
} firn_error;

/* Replaces the message. */
FIRN_PRINTF(2, 3) void firn_error_set(firn_error *err, const char *format, ...);

/* Puts "context: " in front of the message. */
FIRN_PRINTF(2, 3) void firn_error_context(firn_error *err, const char *format, ...);

/* Sets the message and yields the status: return firn_fail(err, FIRN_BAD_INPUT, "...").
 * A macro, so that static analysis sees which status comes back. */
#define firn_fail(err, status, ...) (firn_error_set(err, __VA_ARGS__), (status))

/* Returns a failure to the caller. For functions that hold nothing to release. */
#define FIRN_TRY(call)                                                                             \
    do {                                                                                           \
        firn_status try_status = (call);                                                           \
        if (try_status != FIRN_OK)                                                                 \
            return try_status;                                                                     \
    } while (0)

/* The same, with context put in front of the message. */
#define FIRN_TRY_IN(call, err, ...)                                                                \
    do {                                                                                           \
        firn_status try_status = (call);                                                           \
        if (try_status != FIRN_OK) {                                                               \
            firn_error_context(err, __VA_ARGS__);                                                  \
            return try_status;                                                                     \
        }                                                                                          \
    } while (0)

#ifdef __cplusplus
}
#endif

#endif
