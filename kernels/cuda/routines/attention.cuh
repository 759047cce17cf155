/* Attention by tiles, with a running softmax. A block is 16 by 16 threads. Each has Rows queries,
 * and of those 4 scores in a tile of keys and Columns columns of the result. */

enum { TD_ATTENTION_STEP = 32 }; /* The elements of q and k, or the rows of v, in shared memory. */

/* Copies a step of 16 * N vectors, which become the columns of to. What is missing becomes 0. */
template <typename Type, typename T, int N>
TD_INLINE void td_copy_transposed(const void *data, int64_t offset, int64_t stride, int64_t vectors,
                                  int length, td_pack<T, N> (&to)[TD_ATTENTION_STEP][17]) {
  constexpr int step = TD_CUDA_THREADS / TD_ATTENTION_STEP, turns = 16 * N / step;
  const int d = threadIdx.x % TD_ATTENTION_STEP, first = threadIdx.x / TD_ATTENTION_STEP;
  T values[turns];
  TD_UNROLL for (int u = 0; u < turns; u++) {
    const int i = first + u * step;
    values[u] = i < vectors && d < length ? Type::at(data, offset + i * stride + d) : 0;
  }
  TD_UNROLL for (int u = 0; u < turns; u++) {
    const int i = first + u * step;
    to[d][i / N].at[i % N] = values[u];
  }
}

template <typename Type, int Rows, int Columns>
TD_INLINE void td_attention(const td_routine_io &io, const td_attention_params &p) {
  typedef typename Type::wide T;
  constexpr int step = TD_ATTENTION_STEP, width = 16 * Columns;
  struct tiles {
    union {
      struct {
        td_pack<T, Rows> q[step][17];
        td_pack<T, 4> k[step][17];
      } scoring;
      td_pack<T, Columns> v[step][16];
    };
    td_pack<T, Rows> weights[TD_ATTENTION_KEYS][17];
  };
  __shared__ tiles shared;

  uint64_t batch = td_block(io);
  const int64_t first_column = td_peel(batch, p.across) * width;
  const int64_t first_query = td_peel(batch, p.down) * (16 * Rows);
  const uint64_t head = td_peel(batch, p.heads);
  const uint64_t shared_head = td_divide(head, p.sharing.magic, p.sharing.shift);
  int64_t offsets[5];
  TD_UNROLL for (int i = 0; i < 5; i++) {
    offsets[i] =
        batch * p.strides[i][0] + (i == 1 || i == 2 ? shared_head : head) * p.strides[i][1];
  }
  const int down = threadIdx.x / 16, across = threadIdx.x % 16;
  const int64_t queries = p.queries, depth = p.depth, columns = p.width - first_column;
  const int64_t query = first_query + down * Rows;
  const T scale = td_reread<T>(+io.scalar[0]), hidden = -td_infinity<T>();

  /* For each query: its sums, this thread's part of their divisor, and the largest score. */
  enum { TOTAL = Columns, LARGEST, STATE };
  T state[Rows][STATE], *saved = (T *)io.scratch + td_thread(io) * (Rows * STATE);
  TD_UNROLL for (int i = 0; i < Rows * STATE; i++) {
    state[i / STATE][i % STATE] = p.keys.first           ? td_reload(saved + i)
                                  : i % STATE == LARGEST ? hidden
                                                         : 0;
  }

  const int64_t end =
      p.causal ? td_smaller<int64_t>(p.keys.end, first_query + 16 * Rows) : (int64_t)p.keys.end;
  TD_ROLLED for (int64_t first_key = p.keys.first; first_key < end;
                 first_key += TD_ATTENTION_KEYS) {
    T scores[Rows][4] = {};
    TD_ROLLED for (int64_t d = 0; d < depth; d += step) {
      const int length = td_smaller<int64_t>(depth - d, step);
      __syncthreads();
      td_copy_transposed<Type>(io.operands[0], offsets[0] + first_query * p.strides[0][2] + d,
                               p.strides[0][2], queries - first_query, length, shared.scoring.q);
      td_copy_transposed<Type>(io.operands[1], offsets[1] + first_key * p.strides[1][2] + d,
                               p.strides[1][2], end - first_key, length, shared.scoring.k);
      __syncthreads();
      _Pragma("unroll 8") for (int i = 0; i < length; i++) {
        const td_pack<T, Rows> q = shared.scoring.q[i][down];
        const td_pack<T, 4> k = shared.scoring.k[i][across];
        TD_UNROLL for (int j = 0; j < Rows * 4; j++) {
          scores[j / 4][j % 4] = td_mad(q.at[j / 4], k.at[j % 4], scores[j / 4][j % 4]);
        }
      }
    }

    TD_UNROLL for (int r = 0; r < Rows; r++) {
      T largest = state[r][LARGEST];
      TD_UNROLL for (int j = 0; j < 4; j++) {
        const int64_t key = first_key + across * 4 + j;
        bool seen = key < end && query + r < queries && (!p.causal || key <= query + r);
        T score = scores[r][j] * scale;
        if (seen && io.operands[3]) {
          const int64_t at = offsets[3] + (query + r) * p.strides[3][2] + key * p.strides[3][3];
          if (p.mask_is_bool)
            seen = td_bool_type::at(io.operands[3], at);
          else
            score += Type::at(io.operands[3], at);
        }
        scores[r][j] = seen ? score : hidden;
        largest = td_larger(largest, scores[r][j]);
      }
      largest = td_across_lanes<true>(largest, 16);
      const T shift = td_shift_for(largest), fade = td_exponential(state[r][LARGEST] - shift);
      state[r][LARGEST] = largest;
      TD_UNROLL for (int c = 0; c <= TOTAL; c++) state[r][c] *= fade;
      TD_UNROLL for (int j = 0; j < 4; j++) {
        const T weight = td_exponential(scores[r][j] - shift);
        state[r][TOTAL] += weight;
        shared.weights[across * 4 + j][down].at[r] = weight;
      }
    }

    TD_ROLLED for (int part = 0; part < TD_ATTENTION_KEYS && first_key + part < end; part += step) {
      const int length = td_smaller<int64_t>(end - first_key - part, step);
      constexpr int turns = step * width / TD_CUDA_THREADS;
      const int column = threadIdx.x % width;
      const int64_t offset = offsets[2] + (first_key + part) * p.strides[2][2] + first_column;
      T values[turns];
      TD_UNROLL for (int u = 0; u < turns; u++) {
        const int i = (u * TD_CUDA_THREADS + threadIdx.x) / width;
        values[u] = i < length && column < columns
                        ? Type::at(io.operands[2], offset + i * p.strides[2][2] + column)
                        : 0;
      }
      __syncthreads();
      TD_UNROLL for (int u = 0; u < turns; u++) {
        const int i = (u * TD_CUDA_THREADS + threadIdx.x) / width;
        shared.v[i][column / Columns].at[column % Columns] = values[u];
      }
      __syncthreads();
      _Pragma("unroll 4") for (int i = 0; i < length; i++) {
        const td_pack<T, Rows> weight = shared.weights[part + i][down];
        const td_pack<T, Columns> v = shared.v[i][across];
        TD_UNROLL for (int j = 0; j < Rows * Columns; j++) {
          T &sum = state[j / Columns][j % Columns];
          sum = td_mad(weight.at[j / Columns], v.at[j % Columns], sum);
        }
      }
    }
  }

  if (!p.keys.is_last) {
    TD_UNROLL for (int i = 0; i < Rows * STATE; i++)
        td_store(saved + i, state[i / STATE][i % STATE]);
    return;
  }
  TD_UNROLL for (int r = 0; r < Rows; r++) {
    const T factor = 1 / td_across_lanes<false>(state[r][TOTAL], 16);
    const bool is_zero = state[r][LARGEST] == hidden && !p.hidden_is_nan;
    const int64_t offset = offsets[4] + (query + r) * p.strides[4][2] + first_column;
    TD_UNROLL for (int c = 0; c < Columns; c++) {
      const int column = across * Columns + c;
      if (query + r < queries && column < columns)
        Type::put(io.result, offset + column, is_zero ? 0 : state[r][c] * factor);
    }
  }
}
