/*
 * Preloaded ahead of libfaketime, whose own epoll_wait stops faking while it waits. PostgreSQL's
 * alarm handler would read the true time there, take its timeouts for minutes away, and sit in a
 * deadlock for as long.
 */
#define _GNU_SOURCE
#include <stddef.h>
#include <sys/epoll.h>
#include <sys/syscall.h>
#include <unistd.h>

int epoll_wait(int poll, struct epoll_event *events, int most, int milliseconds) {
    return (int)syscall(SYS_epoll_pwait, poll, events, most, milliseconds, NULL, (size_t)0);
}
