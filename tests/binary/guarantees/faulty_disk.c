/* A disk that fails, loaded under the real server with LD_PRELOAD.
 *
 * A file in the directory FAULTY_DISK turns each behaviour on:
 *   full     writes fail with ENOSPC
 *   broken   syncs fail with EIO
 *   worn     syncs of the database file fail, and those of its write-ahead log work
 *   stalled  syncs wait
 *   random   any of the faults below, drawn from FAULTY_DISK_SEED
 *
 * It remembers what each write replaced until the file is synced, so that a power cut can put some of it back.
 */
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { SECTOR = 512 };

struct unsynced {
    struct unsynced *earlier;
    char *path;
    off64_t offset;
    size_t length;
    char replaced[];
};

static struct unsynced *newest;
static bool sync_has_failed;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

static bool is_on(const char *behaviour) {
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/%s", getenv("FAULTY_DISK"), behaviour);
    return access(path, F_OK) == 0;
}

__attribute__((constructor)) static void seed(void) { srand48(atol(getenv("FAULTY_DISK_SEED"))); }

static bool strikes(const char *fault, double chance) {
    if (!is_on("random") || drand48() >= chance) return false;
    dprintf(STDERR_FILENO, "faulty disk: %s\n", fault);
    return true;
}

static char *path_of(int file) {
    char link[64], path[PATH_MAX] = {0};
    snprintf(link, sizeof link, "/proc/self/fd/%d", file);
    return strdup(readlink(link, path, sizeof path - 1) < 0 ? "" : path);
}

/* Loses all of the unsynced sectors, half of them, a few, or none. */
static void cut_power(void) {
    double share = (double[]){1, 0.5, 0.02, 0}[lrand48() % 4];
    for (struct unsynced *write = newest; write; write = write->earlier) {
        int file = open(write->path, O_WRONLY);
        for (size_t at = 0; file >= 0 && at < write->length; at += SECTOR) {
            size_t length = write->length - at < SECTOR ? write->length - at : SECTOR;
            if (drand48() < share) syscall(SYS_pwrite64, file, write->replaced + at, length, write->offset + at);
        }
        close(file);
    }
}

/* What a failed sync was given may never reach the disk. */
__attribute__((destructor)) static void at_exit(void) {
    if (sync_has_failed) cut_power();
}

static int fail(int cause) {
    errno = cause;
    return -1;
}

static ssize_t write_at(int file, const void *bytes, size_t length, off64_t offset) {
    if (is_on("full") || strikes("failed write", 0.002)) return fail(ENOSPC);
    struct unsynced *write = calloc(1, sizeof *write + length);
    *write = (struct unsynced){newest, path_of(file), offset, length};
    if (pread64(file, write->replaced, length, offset) < 0) abort();
    newest = write;
    bool is_torn = strikes("torn write", 0.002);
    ssize_t written = syscall(SYS_pwrite64, file, bytes, is_torn ? length / 2 : length, offset);
    return is_torn ? fail(EIO) : written;
}

/* The test's own disk need not keep anything, so this only forgets. */
static int sync_file(int file) {
    if (strikes("power cut", 0.04)) {
        cut_power();
        _exit(1);
    }
    char *path = path_of(file);
    bool is_worn = is_on("worn") && !strstr(path, "-wal");
    if (is_worn || is_on("broken") || strikes("failed sync", 0.02)) {
        free(path);
        sync_has_failed = true;
        return fail(EIO);
    }
    for (struct unsynced **link = &newest, *write; (write = *link);) {
        if (strcmp(write->path, path) != 0) {
            link = &write->earlier;
            continue;
        }
        *link = write->earlier;
        free(write->path);
        free(write);
    }
    free(path);
    return 0;
}

ssize_t pwrite64(int file, const void *bytes, size_t length, off64_t offset) {
    pthread_mutex_lock(&lock);
    ssize_t written = write_at(file, bytes, length, offset);
    pthread_mutex_unlock(&lock);
    return written;
}

ssize_t pwrite(int file, const void *bytes, size_t length, off_t offset) {
    return pwrite64(file, bytes, length, offset);
}

int fsync(int file) {
    if (is_on("stalled")) dprintf(STDERR_FILENO, "faulty disk: stalled\n");
    while (is_on("stalled")) usleep(1000);
    pthread_mutex_lock(&lock);
    int outcome = sync_file(file);
    pthread_mutex_unlock(&lock);
    return outcome;
}

int fdatasync(int file) { return fsync(file); }
