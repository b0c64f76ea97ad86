"""The scikit-learn estimators, with a short file for each family.

| File               | Model                                | Source                          |
| `elm`              | ELM                                  | He et al., Eq. 3-6              |
| `bayesian_elm`     | BELM                                 | He et al., Eq. 7-10             |
| `hnbkm`            | 1HNBKM                               | He et al., Eq. 11-17            |
| `staelm`           | StaELM                               | He et al., Eq. 18-23            |
| `well_conditioned` | The well-conditioned ELM             | Zhao et al., Table 1, Eq. 13-14 |
| `kernel_elm`       | The kernel ELM                       | Huang, Zhou, Ding and Zhang     |
| `deep_elm`         | Stacked ELM autoencoders             | Kasun, Zhou, Huang and Vong     |
| `auto_elm`         | StaELM with learned scales and terms | This package                    |

A family only says which features or kernel to freeze, and which prior to put on them. `_base` holds
the fit sequence and the methods that they all share.
"""
