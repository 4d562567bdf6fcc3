cdef extern from "<pthread.h>" nogil:
    # On Linux a mutex of all zeros is ready, and needs no destroying.
    ctypedef struct pthread_mutex_t:
        pass

    int pthread_mutex_lock(pthread_mutex_t* mutex)
    int pthread_mutex_unlock(pthread_mutex_t* mutex)
