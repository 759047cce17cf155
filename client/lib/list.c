/* The methods whose replies come in pages. */
#include <string.h>

#include "client/lib/error.h"
#include "client/lib/info.h"
#include "client/lib/invocation.h"
#include "client/lib/options.h"

/* Where a reply has the members that every page has. */
typedef struct {
  td_method method;
  size_t count, items, next_page_token;
} page_layout;

#define PAGE_LAYOUT(method, type, items)                                                      \
  (page_layout) {                                                                             \
    method, offsetof(type, n_##items), offsetof(type, items), offsetof(type, next_page_token) \
  }

static void *member(const tensord_reply *page, size_t offset) {
  return (char *)page->message + offset;
}

/* Gives the first page the items of all that follow it. */
static tensord_error *join_pages(tensord_reply *first, page_layout layout) {
  size_t count = 0;
  for (const tensord_reply *page = first; page; page = page->next_page)
    count += *(size_t *)member(page, layout.count);
  void **all = TD_ARENA_NEW(&first->arena, void *, count);
  if (!all) return td_memory_error(count * sizeof *all);
  count = 0;
  for (const tensord_reply *page = first; page; page = page->next_page) {
    void **items = *(void ***)member(page, layout.items);
    for (size_t i = 0; i < *(size_t *)member(page, layout.count); i++) all[count++] = items[i];
  }
  *(void ***)member(first, layout.items) = all;
  *(size_t *)member(first, layout.count) = count;
  *(char **)member(first, layout.next_page_token) = "";
  return NULL;
}

/* page_token is the message's member. */
static tensord_error *list(tensord_client *client, page_layout layout, ProtobufCMessage *message,
                           char **page_token, const tensord_call_options *options,
                           tensord_info **out_info) {
  *out_info = NULL;
  td_error err;
  tensord_call_options known;
  td_status status = td_read_call_options(options, &known, &err);
  tensord_error *error = status == TD_OK ? td_client_enter(client) : td_client_error(status, &err);
  if (error) return error;
  const td_invocation what = {.method = layout.method, message, .deadline = td_deadline_of(&known)};
  tensord_reply *first;
  for (tensord_reply **page = &first; !(error = td_invoke(client, &what, page));
       page = &(*page)->next_page) {
    *page_token = *(char **)member(*page, layout.next_page_token);
    if (!**page_token) break;
  }
  if (!error) error = join_pages(first, layout);
  if (error) tensord_reply_free(first);
  return td_client_leave(client, error ? error : td_info_wrap(first, first->message, out_info));
}

tensord_error *tensord_list(tensord_client *client, const char *prefix,
                            const tensord_call_options *options, tensord_info **out_info) {
  Tensord__V1__ListRequest message = TENSORD__V1__LIST_REQUEST__INIT;
  if (prefix) message.prefix = (char *)prefix;
  return list(client, PAGE_LAYOUT(TD_METHOD_LIST, Tensord__V1__ListReply, tensors), &message.base,
              &message.page_token, options, out_info);
}

tensord_error *tensord_list_sessions(tensord_client *client, const tensord_call_options *options,
                                     tensord_info **out_info) {
  Tensord__V1__ListSessionsRequest message = TENSORD__V1__LIST_SESSIONS_REQUEST__INIT;
  return list(client,
              PAGE_LAYOUT(TD_METHOD_LIST_SESSIONS, Tensord__V1__ListSessionsReply, sessions),
              &message.base, &message.page_token, options, out_info);
}
