#include "base/process/shell.h"

#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/file.h"
#include "base/pipeline.h"

/* Both texts of a command fit one error message. */
enum { KEPT_BYTES = FIRN_ERROR_CAPACITY / 3 };

#define LOOK_INTERVAL_S 0.005
#define GRACE_S 2.0

typedef struct {
    pid_t pid;      /* 0 unless it runs */
    int streams[3]; /* its standard ones, or -1 for /dev/null */
} child;

typedef struct {
    /* Leads the process group, and kills it if `lifeline` is closed before a line has come. */
    child guard;
    int lifeline;
    child *children; /* [command] */
    int count, running;
} group;

static firn_status system_failure(int code, firn_error *err)
{
    return firn_fail(err, FIRN_IO_ERROR, "cannot start a shell: %s", strerror(code));
}

/* A leader of 0 makes a new process group. */
static firn_status spawn(const char *line, pid_t leader, child *c, firn_error *err)
{
    posix_spawn_file_actions_t actions;
    posix_spawnattr_t attributes;
    sigset_t all, none;
    sigfillset(&all);
    sigemptyset(&none);
    posix_spawn_file_actions_init(&actions);
    for (int i = 0; i < 3; i++) {
        if (c->streams[i] >= 0)
            posix_spawn_file_actions_adddup2(&actions, c->streams[i], i);
        else
            posix_spawn_file_actions_addopen(&actions, i, "/dev/null", O_RDWR, 0);
    }
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP | POSIX_SPAWN_SETSIGDEF |
                                              POSIX_SPAWN_SETSIGMASK);
    posix_spawnattr_setpgroup(&attributes, leader);
    posix_spawnattr_setsigdefault(&attributes, &all);
    posix_spawnattr_setsigmask(&attributes, &none);
    char *const words[] = {(char *)"sh", (char *)"-c", (char *)line, NULL};
    int code = posix_spawn(&c->pid, "/bin/sh", &actions, &attributes, words, environ);
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&actions);
    if (code != 0)
        c->pid = 0;
    return code == 0 ? FIRN_OK : system_failure(code, err);
}

static void close_streams(child *c)
{
    for (int i = 0; i < 3; i++)
        if (c->streams[i] >= 0)
            close(c->streams[i]);
    *c = (child){.streams = {-1, -1, -1}};
}

/* The guard keeps the pipe's other end too, so that writing to it raises no signal. */
static firn_status open_group(group *g, firn_error *err)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) != 0)
        return system_failure(errno, err);
    g->guard.streams[0] = ends[0];
    g->lifeline = ends[1];
    return spawn("trap '' TERM; read line || kill -s KILL 0", 0, &g->guard, err);
}

/* Files in memory never fill up as a pipe would, and need no reader meanwhile. */
static firn_status start(group *g, const firn_shell_command *command, child *c, firn_error *err)
{
    FIRN_TRY(firn_text_check(&command->line, err));
    for (int i = 1; i < 3; i++)
        if ((c->streams[i] = memfd_create("output", MFD_CLOEXEC)) < 0)
            return system_failure(errno, err);
    FIRN_TRY(spawn(firn_text_string(&command->line), g->guard.pid, c, err));
    g->running++;
    return FIRN_OK;
}

static void keep_end(int descriptor, firn_text *text)
{
    char bytes[KEPT_BYTES];
    int64_t size = lseek(descriptor, 0, SEEK_END), first = 0;
    int64_t end =
        firn_read_at(descriptor, size > KEPT_BYTES ? size - KEPT_BYTES : 0, bytes, sizeof bytes);
    while (first < end && isspace((unsigned char)bytes[first]))
        first++;
    while (first < end && isspace((unsigned char)bytes[end - 1]))
        end--;
    if (size > KEPT_BYTES)
        firn_text_printf(text, "[...] ");
    if (first < end)
        firn_text_append(text, bytes + first, (size_t)(end - first));
}

static bool has_ended(group *g, child *c, int *wait_status)
{
    if (c->pid == 0 || waitpid(c->pid, wait_status, WNOHANG) == 0)
        return false;
    c->pid = 0;
    g->running--;
    return true;
}

static firn_status supervise(group *g, firn_shell_command *commands, int at_once,
                             firn_shell_verdict *verdict, void *context, firn_error *err)
{
    for (int started = 0; started < g->count || g->running > 0;) {
        for (; started < g->count && g->running < at_once; started++)
            FIRN_TRY(start(g, &commands[started], &g->children[started], err));
        firn_sleep(LOOK_INTERVAL_S);
        FIRN_TRY(firn_pipeline_check_stop(err));
        for (int i = 0; i < started; i++) {
            child *c = &g->children[i];
            if (!has_ended(g, c, &commands[i].wait_status))
                continue;
            keep_end(c->streams[1], &commands[i].output);
            keep_end(c->streams[2], &commands[i].errors);
            close_streams(c);
            FIRN_TRY(verdict(context, &commands[i], err));
        }
    }
    return FIRN_OK;
}

static void await_children(group *g)
{
    int ignored = 0;
    for (double end_s = firn_clock_seconds() + GRACE_S;
         g->running > 0 && firn_clock_seconds() < end_s; firn_sleep(LOOK_INTERVAL_S))
        for (int i = 0; i < g->count; i++)
            has_ended(g, &g->children[i], &ignored);
}

/* What the commands have left in the background, such as a server, outlives only a success. */
static void close_group(group *g, bool succeeded)
{
    if (g->guard.pid > 0 && !(succeeded && write(g->lifeline, "\n", 1) == 1)) {
        kill(-g->guard.pid, SIGTERM);
        await_children(g);
        kill(-g->guard.pid, SIGKILL);
        await_children(g);
    }
    if (g->lifeline >= 0)
        close(g->lifeline);
    if (g->guard.pid > 0)
        waitpid(g->guard.pid, NULL, 0);
    close_streams(&g->guard);
    for (int i = 0; i < g->count; i++)
        close_streams(&g->children[i]);
    free(g->children);
}

firn_status firn_shell_run(firn_shell_command *commands, int count, int at_once,
                           firn_shell_verdict *verdict, void *context, firn_error *err)
{
    if (count == 0)
        return FIRN_OK;
    group g = {.guard.streams = {-1, -1, -1}, .lifeline = -1, .count = count};
    FIRN_TRY(FIRN_ALLOCATE(g.children, count, err));
    for (int i = 0; i < count; i++)
        g.children[i] = g.guard;
    firn_status status = open_group(&g, err);
    if (status == FIRN_OK)
        status = supervise(&g, commands, at_once, verdict, context, err);
    close_group(&g, status == FIRN_OK);
    return status;
}

void firn_shell_command_release(firn_shell_command *command)
{
    firn_text_free(&command->line);
    firn_text_free(&command->output);
    firn_text_free(&command->errors);
}

firn_phrase firn_shell_describe_end(const firn_shell_command *command)
{
    firn_phrase phrase;
    int status = command->wait_status;
    snprintf(phrase.text, sizeof phrase.text,
             WIFSIGNALED(status) ? "was killed by signal %d" : "exited with status %d",
             WIFSIGNALED(status) ? WTERMSIG(status) : WEXITSTATUS(status));
    return phrase;
}

static firn_status note_absence(void *missing, const firn_shell_command *command, firn_error *err)
{
    (void)err;
    *(bool *)missing = command->wait_status != 0;
    return FIRN_OK;
}

firn_status firn_shell_look_up(const char *line, bool *missing, firn_error *err)
{
    line += strspn(line, " \t");
    int length = (int)strcspn(line, " \t");
    *missing = false;
    if ((int)strcspn(line, "\n\"'\\$`=;&|<>(){}*?[!#") < length)
        return FIRN_OK;
    firn_shell_command command = {0};
    firn_text_printf(&command.line,
                     memchr(line, '/', (size_t)length) ? "test -x %.*s" : "command -v %.*s", length,
                     line);
    firn_status status = firn_shell_run(&command, 1, 1, note_absence, missing, err);
    firn_shell_command_release(&command);
    return status;
}
