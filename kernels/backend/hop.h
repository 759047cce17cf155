/* The line between work that stays on the calling thread and work that goes to a backend's own. */
#ifndef TD_BACKEND_HOP_H
#define TD_BACKEND_HOP_H

/* About what it costs to wake another thread and to hear back from it. */
enum { TD_THREAD_HOP_NS = 40000 };

#endif
