/* cvy_affine_t, for one vector of channels. */
#ifndef CVY_CPU_KERNELS_AFFINE_H
#define CVY_CPU_KERNELS_AFFINE_H

typedef struct {
    vf scale, bias, low, high;
    bool integer, exact;
} affine_vectors_t;

INLINE affine_vectors_t load_affine(const cvy_affine_t *a, int64_t channel, int n)
{
    affine_vectors_t v = {vf_set(a->scale), vf_set(a->shift), vf_set(a->low),
                          vf_set(a->high),  a->integer,       a->exact};

    if (a->scales)
        v.scale *= (vf)vu_load(a->scales + channel, n);
    if (a->biases)
        v.bias = vf_fma((vf)vu_load(a->biases + channel, n), vf_set(a->bias_scale), v.bias);
    return v;
}

INLINE vf scale_and_clamp(vf x, const affine_vectors_t *v)
{
    return vf_clamp(vf_fma(x, v->scale, v->bias), v->low, v->high);
}

/* An integer sum as an 8-bit destination holds it, in each lane's lowest byte. */
INLINE vu requantize(vf sum, const affine_vectors_t *v)
{
    return (vu)vi_nearest(scale_and_clamp(sum, v));
}

#endif
