/* A block's threads as coroutines. Each has a stack for the life of the process, and jumps between
 * stacks use longjmp, which makes no system call. */
#include "cuda_runtime.h"

#include <cassert>
#include <csetjmp>
#include <mutex>
#include <ucontext.h>

dim3 threadIdx, blockIdx, blockDim, gridDim;

namespace emulator
{

constexpr int WARP = 32, MOST_THREADS = 1024;
constexpr size_t STACK_BYTES = 128 << 10;

enum class State { RUNNING, EXCHANGING, AT_BARRIER, ENDED };

struct Thread {
    jmp_buf place;
    void *stack;
    State state;
    dim3 index;
};

static Thread threads[MOST_THREADS];
static int current;
static jmp_buf scheduler;
static const std::function<void()> *running_kernel;

/* A lane may make its next offer before the later lanes have read the last ones. */
static Offer offers[2][WARP];
static int turn;

static void pause_thread(State state)
{
    threads[current].state = state;
    if (_setjmp(threads[current].place) == 0)
        _longjmp(scheduler, 1);
}

static void serve()
{
    for (;;) {
        (*running_kernel)();
        pause_thread(State::ENDED);
    }
}

static void enter(Thread &thread)
{
    if (thread.stack)
        _longjmp(thread.place, 1);
    ucontext_t context;
    getcontext(&context);
    context.uc_stack.ss_sp = thread.stack = malloc(STACK_BYTES);
    context.uc_stack.ss_size = STACK_BYTES;
    makecontext(&context, serve, 0);
    setcontext(&context);
}

static void resume(int number)
{
    current = number;
    threadIdx = threads[number].index;
    if (_setjmp(scheduler) == 0)
        enter(threads[current]);
}

void barrier()
{
    pause_thread(State::AT_BARRIER);
}

int lane()
{
    return current % WARP;
}

const Offer *exchange(const void *value, size_t bytes)
{
    Offer *all = offers[turn];
    memcpy(all[lane()].bytes, value, bytes);
    pause_thread(State::EXCHANGING);
    return all;
}

/* Until each lane has ended or reached a barrier. Returns whether any is at a barrier. */
static bool run_warp(int first, int count)
{
    for (;; turn ^= 1) {
        int exchanging = 0, waiting = 0;
        for (int i = first; i < first + count; i++) {
            if (threads[i].state != State::ENDED)
                resume(i);
            exchanging += threads[i].state == State::EXCHANGING;
            waiting += threads[i].state == State::AT_BARRIER;
        }
        if (exchanging == 0)
            return waiting > 0;
        assert(exchanging == WARP && "a warp has diverged at an exchange");
    }
}

static void run_block(int count)
{
    for (int i = 0; i < count; i++)
        threads[i].state = State::RUNNING;
    for (bool unfinished = true; unfinished;) {
        unfinished = false;
        for (int first = 0; first < count; first += WARP)
            unfinished |= run_warp(first, min(WARP, count - first));
    }
}

void run(dim3 grid, dim3 block, const std::function<void()> &kernel)
{
    static std::mutex one_kernel;
    std::lock_guard<std::mutex> lock(one_kernel);
    unsigned count = block.x * block.y * block.z;
    assert(count <= MOST_THREADS && grid.y <= 65535 && grid.z <= 65535);
    running_kernel = &kernel;
    gridDim = grid;
    blockDim = block;
    for (unsigned i = 0; i < count; i++)
        threads[i].index = dim3(i % block.x, i / block.x % block.y, i / block.x / block.y);
    for (blockIdx.z = 0; blockIdx.z < grid.z; blockIdx.z++)
        for (blockIdx.y = 0; blockIdx.y < grid.y; blockIdx.y++)
            for (blockIdx.x = 0; blockIdx.x < grid.x; blockIdx.x++)
                run_block((int)count);
}

} // namespace emulator
