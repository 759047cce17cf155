/* Which tenant holds what: places in the store's tables, and the charge for each resident buffer.
 *
 * A handle to another tenant's shared tensor borrows the buffer, and costs nothing while the owner
 * keeps the tensor. Once the owner lets go, it must not go on paying for what it cannot free. */
#include "server/store/internal.h"

bool td_places_have_room(const td_places *places, const td_tenant *tenant, size_t more,
                         size_t limit) {
  size_t held = places->held[tenant->number];
  return !more || places->total + more <= limit || held + more <= limit / (places->holders + !held);
}

void td_places_take(td_places *places, const td_tenant *tenant) {
  places->total++;
  places->holders += !places->held[tenant->number]++;
}

void td_places_return(td_places *places, const td_tenant *tenant) {
  places->total--;
  places->holders -= !--places->held[tenant->number];
}

bool td_is_borrowed(const td_buffer *buffer, const td_tenant *tenant) {
  const td_account *payer = buffer->owner;
  return payer && payer->tenant != tenant;
}

static void count_buffer_in(td_tensor_store *store, const td_entry *entry) {
  const td_resident *tensor = &entry->tensor;
  if (tensor->memory == TD_ON_DISK_ONLY || tensor->buffer->residencies++) return;
  td_account *account = &entry->tenant->accounts[tensor->memory];
  account->resident_tensors++;
  account->resident_bytes += tensor->buffer->bytes;
  store->use.tensors[tensor->memory]++;
  store->use.bytes[tensor->memory] += tensor->buffer->bytes;
}

static void count_buffer_out(td_tensor_store *store, const td_entry *entry) {
  const td_resident *tensor = &entry->tensor;
  if (tensor->memory == TD_ON_DISK_ONLY || --tensor->buffer->residencies) return;
  td_account *account = &entry->tenant->accounts[tensor->memory];
  account->resident_tensors--;
  account->resident_bytes -= tensor->buffer->bytes;
  store->use.tensors[tensor->memory]--;
  store->use.bytes[tensor->memory] -= tensor->buffer->bytes;
}

static void begin_loan(td_entry *entry) {
  td_entry **head = &entry->tensor.buffer->loans;
  if ((entry->next_loan = *head)) entry->next_loan->loan_link = &entry->next_loan;
  entry->loan_link = head;
  *head = entry;
}

static void end_loan(td_entry *entry) {
  TD_ASSERT(entry->loan_link);
  if ((*entry->loan_link = entry->next_loan)) entry->next_loan->loan_link = entry->loan_link;
  entry->loan_link = NULL;
}

void td_count_in(td_tensor_store *store, td_entry *entry) {
  if (entry->tensor.disk_bytes) entry->tenant->durable_bytes += entry->tensor.disk_bytes;
  if (td_is_borrowed(entry->tensor.buffer, entry->tenant))
    begin_loan(entry);
  else
    count_buffer_in(store, entry);
}

void td_count_out(td_tensor_store *store, td_entry *entry) {
  if (entry->tensor.disk_bytes) entry->tenant->durable_bytes -= entry->tensor.disk_bytes;
  if (entry->loan_link)
    end_loan(entry);
  else
    count_buffer_out(store, entry);
}

/* The device's own total stays as it is. */
static void move_charge(td_buffer *buffer, td_account *heir) {
  td_account *payer = buffer->owner;
  heir->used += buffer->bytes;
  payer->used -= buffer->bytes;
  buffer->owner = heir;
}

/* A name borrows only when its tenant's Copy crossed with its own Free, and is never dropped. */
static bool can_inherit(const td_buffer *buffer, const td_account *heir) {
  for (const td_entry *loan = buffer->loans; loan; loan = loan->next_loan)
    if (loan->tenant == heir->tenant && !loan->handle) return true;
  return td_add_saturating(heir->used, buffer->bytes) <= heir->limit;
}

void td_settle(td_tensor_store *store, const td_resident *tensor) {
  td_buffer *buffer = tensor->buffer;
  while (buffer->loans && !buffer->residencies) {
    td_account *heir = &buffer->loans->tenant->accounts[tensor->memory];
    bool inherits = can_inherit(buffer, heir);
    if (inherits) move_charge(buffer, heir);
    for (td_entry *loan = buffer->loans, *next; loan; loan = next) {
      next = loan->next_loan;
      if (loan->tenant != heir->tenant) continue;
      if (inherits) {
        end_loan(loan);
        count_buffer_in(store, loan);
      } else {
        td_remove_entry(store, loan);
      }
    }
  }
}
