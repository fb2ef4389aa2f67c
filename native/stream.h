// Joins a descriptor inside to a stream of the protocol, with flow control in both directions.
#pragma once
#include "wire.h"

enum stream_kind {
  STREAM_FROM_PIPE,  // The workload writes, the supervisor reads.
  STREAM_TO_PIPE,
  STREAM_SOCKET,
  STREAM_TERMINAL,
};

// Takes over the descriptor.
void open_stream(uint32_t id, int fd, enum stream_kind kind);
// An id for a stream that init opens: those are even, the supervisor's odd.
uint32_t next_stream_id(void);
// Whether another connection leaves enough descriptors for init's own work.
bool has_room_for_connection(void);
// Notes descriptors that a workload makes init hold outside streams, or gives back.
void count_descriptors(int change);
void handle_stream_frame(struct frame *frame);
void handle_resize(struct frame *frame);
