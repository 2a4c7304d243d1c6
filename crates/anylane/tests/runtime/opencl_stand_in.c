/* An OpenCL library that runs nothing. It has two platforms, counts its objects, and fails on request.
 *
 * STAND_IN_VERSION is what the second platform's GPU claims; the first platform has a CPU of OpenCL 1.1.
 * STAND_IN_CALL fails once with STAND_IN_STATUS; "launch" is accepted and then fails in the queue. */

#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static int live, events, most_events, unwiped;
static int old_cpu, gpu;

__attribute__((destructor)) static void report(void) { printf("%d objects left, %d events at most, %d unwiped\n", live, most_events, unwiped); }

static int fails(const char *call) {
    static int failed;
    const char *chosen = getenv("STAND_IN_CALL");
    return chosen && !strcmp(call, chosen) && !failed++ ? atoi(getenv("STAND_IN_STATUS")) : 0;
}

static int *create(int refusal, int *status) {
    *status = refusal;
    return refusal ? NULL : (live++, calloc(1, sizeof(int)));
}

/* An event holds its status. It stays queued (3) until something waits, and then has its outcome. */
static int queued, finished;
typedef struct { int serial, outcome; } Event;

static int enqueue(int refusal, int outcome, int blocks, Event **event) {
    if (refusal) return refusal;
    *event = malloc(sizeof(Event));
    **event = (Event){++queued, outcome};
    finished = blocks ? queued : finished;
    live++;
    most_events = ++events > most_events ? events : most_events;
    return 0;
}

static int answer(const void *value, size_t size, size_t room, void *out, size_t *size_out) {
    if (out) memcpy(out, value, size < room ? size : room);
    if (size_out) *size_out = size;
    return 0;
}

#define ANSWER size_t room, void *out, size_t *size_out
#define TEXT(text) answer(text, strlen(text) + 1, room, out, size_out)
#define NUMBER(number) answer(&(uint64_t){number}, 8, room, out, size_out)
#define WAITS unsigned count, void *list, Event **event
#define RELEASE(name) int name(void *object) { free(object); live--; return fails(__func__); }

static const char *version(void *which) { return which == &gpu ? getenv("STAND_IN_VERSION") : "OpenCL 1.1 old"; }

int clGetPlatformIDs(unsigned room, void **out, unsigned *count) {
    if (out) out[0] = &old_cpu, out[1] = &gpu;
    if (count) *count = 2;
    return fails(__func__);
}

int clGetDeviceIDs(void *platform, uint64_t type, unsigned room, void **out, unsigned *count) {
    if (out) *out = platform;
    if (count) *count = 1;
    return 0;
}

int clGetPlatformInfo(void *platform, unsigned name, ANSWER) { return TEXT(version(platform)); }

int clGetDeviceInfo(void *device, unsigned name, ANSWER) {
    switch (name) {
    case 0x1000: return NUMBER(device == &gpu ? 4 : 2); /* the type */
    case 0x1010: return NUMBER(1 << 20);                /* the largest buffer */
    case 0x101B: return NUMBER(2 | 4);                  /* floats: infinities, and rounding to nearest */
    case 0x102B: return TEXT(device == &gpu ? "Stand-in GPU" : "Stand-in CPU");
    case 0x102E: return TEXT("FULL_PROFILE");
    case 0x102D: case 0x102F: case 0x103D: return TEXT(version(device));
    default: return NUMBER(1024);
    }
}

void *clCreateContext(void *properties, unsigned count, void *devices, void *notify, void *data, int *status) { return create(fails(__func__), status); }
void *clCreateCommandQueue(void *context, void *device, uint64_t properties, int *status) { return create(fails(__func__), status); }
void *clCreateBuffer(void *context, uint64_t flags, size_t size, void *contents, int *status) { return create(fails(__func__), status); }
void *clCreateProgramWithSource(void *context, unsigned count, void *texts, void *lengths, int *status) { return create(fails(__func__), status); }
void *clCreateKernel(void *program, char *name, int *status) { return create(fails(__func__), status); }

RELEASE(clReleaseContext)
RELEASE(clReleaseCommandQueue)
/* A buffer holds whether it was written since it was last filled. */
int clReleaseMemObject(int *buffer) { unwiped += *buffer; free(buffer); live--; return fails(__func__); }
RELEASE(clReleaseProgram)
RELEASE(clReleaseKernel)
int clReleaseEvent(void *event) { free(event); live--; events--; return fails(__func__); }

int clBuildProgram(void *program, unsigned count, void *devices, char *options, void *notify, void *data) { return fails(__func__); }
int clGetProgramBuildInfo(void *program, void *device, unsigned name, ANSWER) { return TEXT("line 1:\n  no good\n"); }
int clGetKernelWorkGroupInfo(void *kernel, void *device, unsigned name, ANSWER) { NUMBER(48); return fails(__func__); }
int clSetKernelArg(void *kernel, unsigned index, size_t size, void *value) { return fails(__func__); }

int clEnqueueFillBuffer(void *queue, int *buffer, char *pattern, size_t pattern_size, size_t offset, size_t size, WAITS) { *buffer = *pattern || offset || size % 400; return enqueue(fails(__func__), 0, 0, event); }
int clEnqueueWriteBuffer(void *queue, int *buffer, unsigned blocks, size_t offset, size_t size, void *from, WAITS) { *buffer = 1; return enqueue(fails(__func__), 0, blocks, event); }

int clEnqueueReadBuffer(void *queue, void *buffer, unsigned blocks, size_t offset, size_t size, void *to, WAITS) {
    memset(to, 0, size);
    return enqueue(fails(__func__), 0, blocks, event);
}

int clEnqueueNDRangeKernel(void *queue, void *kernel, unsigned axes, size_t *offset, size_t *global, size_t *local, WAITS) {
    return enqueue(*local > 48 || *global % *local ? -54 : fails(__func__), fails("launch"), 0, event);
}

int clGetEventInfo(Event *event, unsigned name, ANSWER) { return NUMBER(event->serial > finished ? 3 : event->outcome); }
int clWaitForEvents(unsigned count, Event **list) { finished = list[0]->serial; return fails(__func__); }
int clFlush(void *queue) { return fails(__func__); }
int clFinish(void *queue) { finished = queued; return fails(__func__); }
