/* Distributed runs under MPI. The library does not link MPI: this header is compiled with your own.
 *
 *     conjugo_options *options = conjugo_options_new();
 *     conjugo_options_set_mpi(options, MPI_COMM_WORLD);
 *
 * MPI is called only on the thread that calls the library, so MPI_THREAD_FUNNELED is enough. */

#ifndef CONJUGO_MPI_H
#define CONJUGO_MPI_H

#include <mpi.h>
#include <stdlib.h>
#include <string.h>

#include "conjugo.h"

/* MPI waits by spinning, which starves the rank that it waits for if the two share a CPU. */
#if defined(__unix__) || defined(__APPLE__)
#include <sched.h>
#define CONJUGO_MPI_YIELD() sched_yield()
#else
#define CONJUGO_MPI_YIELD() 0
#endif

/* A message on its way. Its bytes follow it. */
typedef struct conjugo_mpi_message {
    struct conjugo_mpi_message *next;
    MPI_Request request;
} conjugo_mpi_message;

typedef struct {
    MPI_Comm comm;
    conjugo_mpi_message *oldest, *newest;
    char *inbox;
    size_t room;
} conjugo_mpi_channel;

static inline int conjugo_mpi_wait(MPI_Request *request) {
    int is_done, code;
    while ((code = MPI_Test(request, &is_done, MPI_STATUS_IGNORE)) == MPI_SUCCESS && !is_done) {
        (void)CONJUGO_MPI_YIELD();
    }
    return code;
}

/* Frees the messages that have left; with `wait`, all of them. */
static inline int conjugo_mpi_retire(conjugo_mpi_channel *channel, int wait) {
    while (channel->oldest) {
        conjugo_mpi_message *message = channel->oldest;
        int has_left = 1;
        int code = wait ? conjugo_mpi_wait(&message->request) : MPI_Test(&message->request, &has_left, MPI_STATUS_IGNORE);
        if (code != MPI_SUCCESS || !has_left) return code;
        channel->oldest = message->next;
        free(message);
    }
    return MPI_SUCCESS;
}

/* MPI counts are ints, so a long message goes in parts. Tag 1 says that more follow. */
#define CONJUGO_MPI_PART ((size_t)1 << 30)

static inline int32_t conjugo_mpi_send(void *user, int32_t to, const void *bytes, size_t count) {
    conjugo_mpi_channel *channel = (conjugo_mpi_channel *)user;
    size_t sent = 0;
    do {
        size_t part = count - sent < CONJUGO_MPI_PART ? count - sent : CONJUGO_MPI_PART;
        conjugo_mpi_message *message = (conjugo_mpi_message *)malloc(sizeof *message + part);
        int code;
        if (!message) return MPI_ERR_NO_MEM;
        memcpy(message + 1, (const char *)bytes + sent, part);
        sent += part;
        code = MPI_Isend(message + 1, (int)part, MPI_BYTE, to, sent < count, channel->comm, &message->request);
        if (code != MPI_SUCCESS) {
            free(message);
            return code;
        }
        message->next = NULL;
        *(channel->oldest ? &channel->newest->next : &channel->oldest) = message;
        channel->newest = message;
    } while (sent < count);
    return conjugo_mpi_retire(channel, 0);
}

static inline int32_t conjugo_mpi_receive(void *user, int32_t from, const void **bytes, size_t *count) {
    conjugo_mpi_channel *channel = (conjugo_mpi_channel *)user;
    MPI_Status status;
    *count = 0;
    do {
        MPI_Message message;
        MPI_Request request;
        int part = 0, is_there, code;
        while ((code = MPI_Improbe(from, MPI_ANY_TAG, channel->comm, &is_there, &message, &status)) == MPI_SUCCESS &&
               !is_there) {
            (void)CONJUGO_MPI_YIELD();
        }
        if (code == MPI_SUCCESS) code = MPI_Get_count(&status, MPI_BYTE, &part);
        if (code != MPI_SUCCESS) return code;
        if (*count + (size_t)part > channel->room) {
            char *larger = (char *)realloc(channel->inbox, *count + (size_t)part);
            if (!larger) return MPI_ERR_NO_MEM;
            channel->inbox = larger;
            channel->room = *count + (size_t)part;
        }
        code = MPI_Imrecv(channel->inbox + *count, part, MPI_BYTE, &message, &request);
        if (code == MPI_SUCCESS) code = conjugo_mpi_wait(&request);
        if (code != MPI_SUCCESS) return code;
        *count += (size_t)part;
    } while (status.MPI_TAG);
    *bytes = channel->inbox;
    return MPI_SUCCESS;
}

static inline int32_t conjugo_mpi_flush(void *user) { return conjugo_mpi_retire((conjugo_mpi_channel *)user, 1); }

static inline void conjugo_mpi_release(void *user) {
    conjugo_mpi_channel *channel = (conjugo_mpi_channel *)user;
    int is_finalized;
    MPI_Finalized(&is_finalized);
    if (!is_finalized) MPI_Comm_free(&channel->comm);
    free(channel->inbox);
    free(channel);
}

/* Makes every run with these options span the ranks of `comm`, which must all call this. The library
 * works on a duplicate, so its messages never meet yours. */
static inline conjugo_status conjugo_options_set_mpi(conjugo_options *options, MPI_Comm comm) {
    conjugo_communicator table = {
        0, 0, conjugo_mpi_send, conjugo_mpi_receive, conjugo_mpi_flush, conjugo_mpi_release, NULL};
    conjugo_mpi_channel *channel;
    int rank, ranks, is_between_groups = 0;
    if (comm != MPI_COMM_NULL) MPI_Comm_test_inter(comm, &is_between_groups);
    if (comm == MPI_COMM_NULL || is_between_groups) return conjugo_refuse("comm must be an MPI intracommunicator");
    channel = (conjugo_mpi_channel *)calloc(1, sizeof *channel);
    if (!channel || MPI_Comm_dup(comm, &channel->comm) != MPI_SUCCESS) {
        free(channel);
        return conjugo_refuse("the MPI communicator could not be duplicated");
    }
    MPI_Comm_rank(comm, &rank);
    MPI_Comm_size(comm, &ranks);
    table.rank = rank;
    table.ranks = ranks;
    table.user = channel;
    return conjugo_options_set_communicator(options, &table);
}

#endif
