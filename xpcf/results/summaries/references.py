"""The works that a methods paragraph may cite, by the words that cite them."""

REFERENCES = {
    "Belloni et al. 2014": (
        "Belloni, A., V. Chernozhukov and C. Hansen (2014). Inference on treatment effects after "
        "selection among high-dimensional controls. Review of Economic Studies 81, 608-650."
    ),
    "Benjamini and Hochberg 1995": (
        "Benjamini, Y. and Y. Hochberg (1995). Controlling the false discovery rate: a practical "
        "and powerful approach to multiple testing. Journal of the Royal Statistical Society B 57, "
        "289-300."
    ),
    "Cardoso and Souloumiac 1996": (
        "Cardoso, J.-F. and A. Souloumiac (1996). Jacobi angles for simultaneous diagonalization. "
        "SIAM Journal on Matrix Analysis and Applications 17, 161-164."
    ),
    "Herbst and Johannsen 2024": (
        "Herbst, E. P. and B. K. Johannsen (2024). Bias in local projections. Journal of "
        "Econometrics 240, 105655."
    ),
    "Hyvärinen and Oja 2000": (
        "Hyvärinen, A. and E. Oja (2000). Independent component analysis: algorithms and "
        "applications. Neural Networks 13, 411-430."
    ),
    "Jordà 2005": (
        "Jordà, Ò. (2005). Estimation and inference of impulse responses by local projections. "
        "American Economic Review 95, 161-182."
    ),
    "Mankovich et al. 2024": (
        "Mankovich, N., H. Durand, E. Diaz, G. Varando and G. Camps-Valls (2024). Recovering "
        "latent confounders from high-dimensional proxy variables. arXiv:2403.14228."
    ),
    "Mastouri et al. 2021": (
        "Mastouri, A., Y. Zhu, L. Gultchin, A. Korba, R. Silva, M. Kusner, A. Gretton and "
        "K. Muandet (2021). Proximal causal learning with kernels: two-stage estimation and moment "
        "restriction. International Conference on Machine Learning, 7512-7523."
    ),
    "Montiel Olea and Plagborg-Møller 2021": (
        "Montiel Olea, J. L. and M. Plagborg-Møller (2021). Local projection inference is simpler "
        "and more robust than you think. Econometrica 89, 1789-1823."
    ),
    "Xu and Gretton 2023": (
        "Xu, L. and A. Gretton (2023). Kernel single proxy control for deterministic confounding. "
        "arXiv:2308.04585."
    ),
}
